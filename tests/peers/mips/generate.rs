//! Random programs, rich in what makes GNU as choose: macros, hazards, delay slots and kinds of symbol.

use fastrand::Rng;
use testkit::Target;

/// Each `{x}` is replaced as [`Generator::part`] says, and `a|b` picks one.
const STATEMENTS: &[&str] = &[
    "addu|subu|and|or|xor|nor|slt|sltu|add|sub|sllv|srl {r},{r},{r}",
    "addu|subu|add|sub|and|or|xor|nor|slt|sltu {r},{r},{n}",
    "addu|subu|and|nor|seq|sgt|mul|rol|div|remu {r},{n}",
    "addiu|slti|ori|xori {r},{r},{half}",
    "lui {r},{high}",
    "lui {r},%hi({sum}); addiu {r},{r},%lo({again})",
    "lw {r},%lo(apart+8)({r}); lui {r},%hi(apart+8); lui {r},%hi(apart+8)",
    "lui {r},%hi(apart+0x7ffc); sw {r},%lo(apart+0x8000)({r})",
    "li {r},{n}",
    "move|not|neg|negu|abs {r},{r}",
    "seq|sne|sge|sgeu|sgt|sgtu|sle|sleu {r},{r},{either}",
    "mul|mulo|mulou|div|divu|rem|remu|rol|ror|rotl|rotr {r},{r},{either}",
    "mult|multu|div|divu|madd|teq|tltu {r},{r}",
    "teq|tne|tge|tgeu|tlt|tltu {r},{n}",
    "mfhi|mflo|mthi|mtlo {r}",
    "lw|lb|lbu|lh|lhu|lwl|lwr {r},{address}",
    "lw {r},%got({sum})($28); addiu {r},{r},%lo({again})",
    "lui {r},%tprel_hi(own+4); lw {r},%gottprel(own)($28); lw {r},%call16({symbol})($28)",
    "{no_slot}ll {r},{n}({r})",
    "lw {r},{small}({r})",
    "sw|sb|sh|swl|swr|sc {r},{address}",
    "la|la|lca {r},{address}",
    "ld|sd {r},{address}",
    // With a large GOT, GNU as does not wait for a load of `$gp` just before these.
    "nop;ulw|nop;usw|nop;ulh|nop;ulhu|nop;ush {r},{address}",
    "l.s|s.s|lwc1|swc1|l.d|s.d|ldc1|sdc1 {f},{address}",
    "lwc2|swc2|ldc2|lwc1 $4,{address}",
    "pref|cache 4,{address}",
    "li.s|li.d {f},{real}",
    "li.s|li.d {r},{real}",
    "add.s|mul.d|sub.d {f},{f},{f}",
    "c.eq.s|c.lt.d|cvt.d.w|cvt.s.d|mov.s|trunc.w.s {f},{f}",
    "trunc.w.s|trunc.w.d {f},{f},{r}",
    "mtc1|mfc1 {r},{f}",
    "mtc0|mfc0|ctc1|cfc1|mtc2|mfc2|mtc1 {r},$12",
    "nop|syscall|break|sync|tlbwi|eret|ssnop",
    "beq|bne|beql|bnel {r},{either},{label}",
    "bge|bgt|ble|blt|bgeu|bgtu|bleu|bltu {r},{either},{label}",
    "bgel|bgtl|blel|bltl|bgeul|bgtul|bleul|bltul {r},{either},{label}",
    "beqz|bnez|bgez|bltz|bgtz|blez|bgezal|bltzal|bgezl|bltzall {r},{label}",
    "b|bal|j|bc1t|bc1f|bc1tl|bc2f {label}",
    "b .+8",
    "jal {callee}",
    "jr|j|jalr|jal {r}",
    "jal|jalr {r},$25",
    "{mark}",
    "{mark}",
    ".set {setting}",
    "{directive}",
];

const NUMBERS: &str = "0|0|1|1|-1|2|31|32|33|-2|0x7ffe|0x7fff|0x8000|-0x7fff|-0x8000|-0x8001|0x8001|0xffff|0x10000|0x12345|\
    0x7ffffffe|0x7fffffff|0x80000000|-0x80000000|0x80000001|0xffff8000|0xffff0000|0xffffffff|0xfffffffe|~0x80000000";
const OFFSETS: &str = "||||+4|+4|-4|+1|+0x7ff0|+0x7ff4|+0x7ffc|+0x7fff|+0x8000|-0x8000|-0x8004|+0x10000|+0x1a5a5";
const SYMBOLS: &str = "near|small|shared|later|later_small|later_shared|outer|sized|large|common|common_small|local_common|weak|text|alias";

const BEFORE: &str = ".data\n.word 0\nnear: .word 1\n.globl shared\nshared: .word 2\n.sdata\n.word 0\nsmall: .word 3\n.extern sized,4\n\
    .extern large,64\n.comm common,64\n.section .rodata.str,\"aMS\",@progbits,1\n.asciz \"a\"\ntext: .asciz \"b\"\nalias = near + 4\n\
    .text\n.globl entry\n.ent entry\nentry:\n.frame $sp,32,$31\n.mask 0x80000000,-4\n1:\nback:";
const AFTER: &str = "1:\nahead:\nnop\n.end entry\n.data\nlater: .word 4\n.globl later_shared\nlater_shared: .word 5\n.weak weak\n\
    weak: .word 6\n.section .sbss\n.space 4\nlater_small: .space 4\n.comm common_small,4\n.lcomm local_common,4\nnumber = 24";

pub struct Generator {
    rng: Rng,
    marks: usize,
    last_sum: String,
}

impl Generator {
    pub fn new(seed: u64) -> Self {
        Self { rng: Rng::with_seed(seed), marks: 0, last_sum: String::new() }
    }

    /// A target, and flags for it.
    pub fn machine(&mut self) -> (Target, String) {
        let isa = self.pick(
            "-mips1|-mips1|-mips1|-mips2|-mips2 --trap|-mips32|-mips32r2|-mips32r2 -mfpxx|-mips32r2 -mfp64 --trap",
        );
        let addressing = self.pick("|-G0|-G4|-KPIC|-KPIC|-KPIC -xgot|-KPIC -mno-shared|-call_nonpic");
        let other = self.pick("|||||-O0|-O1|--no-construct-floats|--relax-branch");
        // Here GNU as miscounts its own no-ops.
        let other = if isa == "-mips1" && addressing.contains("PIC") && ["-O0", "--relax-branch"].contains(&other) {
            ""
        } else {
            other
        };
        (if self.rng.bool() { Target::Mips } else { Target::Mipsel }, format!("{isa} {addressing} {other}"))
    }

    pub fn program(&mut self, statements: usize) -> Vec<String> {
        // A few kinds of statement at a time meet each other more often than all would.
        let kinds: Vec<_> =
            (0..self.rng.usize(4..STATEMENTS.len())).map(|_| STATEMENTS[self.rng.usize(..STATEMENTS.len())]).collect();
        let body = (0..statements).map(|_| {
            let template = kinds[self.rng.usize(..kinds.len())];
            let (mnemonics, operands) = template.split_once(' ').unwrap_or((template, ""));
            let mnemonic = self.pick(mnemonics);
            self.fill(&format!("{mnemonic} {operands}"))
        });
        BEFORE.lines().map(str::to_owned).chain(body).chain(AFTER.lines().map(str::to_owned)).collect()
    }

    fn pick<'a>(&mut self, choices: &'a str) -> &'a str {
        self.rng.choice(choices.split('|').collect::<Vec<_>>()).unwrap()
    }

    fn fill(&mut self, template: &str) -> String {
        let Some((before, rest)) = template.split_once('{') else { return template.to_owned() };
        let (name, after) = rest.split_once('}').unwrap();
        self.marks += 1;
        let part = self.pick(Self::part(name)).replace('#', &self.marks.to_string());
        let part = if name == "again" { self.last_sum.clone() } else { self.fill(&part) };
        if name == "sum" {
            self.last_sum.clone_from(&part);
        }
        before.to_owned() + &part + &self.fill(after)
    }

    fn part(name: &str) -> &'static str {
        match name {
            "r" => "$2|$2|$3|$3|$4|$0|$25|$28|$31",
            "f" => "$f0|$f0|$f2|$f4",
            "n" => NUMBERS,
            "either" => "{r}|{n}",
            // On mipsel GNU as would put a `sync` in a delay slot, in place of the `ll`.
            "no_slot" => "nop; |sync; ",
            "small" => "0|4|-8",
            "offset" => OFFSETS,
            "symbol" => SYMBOLS,
            "sum" | "again" => "{symbol}{offset}",
            "half" => "5|0x7fff|%lo({sum})|%lo({n})|%gp_rel(small)|number",
            "high" => "1|%hi({n})",
            "address" => "{sum}|{sum}|{sum}({r})|{sum}({r})|{n}|{n}({r})|({r})|%lo({sum})({r})|%gp_rel(small+4)($28)",
            "real" => "0|1.0|-2.5|3.14159|1e10|0.1|1.00000000000000022|65537",
            "label" => "1b|1f|back|ahead|ahead+4|entry|outer",
            "callee" => "entry|back|ahead|outer|outer+8|weak",
            "mark" => "1:|mark#:|$dot# = .|.L#: .align 3",
            "setting" => "noreorder|reorder|reorder|noreorder|move|nomove|macro|at=$26|at|mips2|mips32r2|mips0|mips0",
            "directive" => {
                ".word {sum}|.half 1; .half 2|.align 2|.align 4|.balign 8|.space 4|.cpload $25|.cprestore 16|.cprestore 0x12344|\
                .cpadd $2|.gpword back|.data; .byte 1; data#: .word 2; .text|.set push; .set noreorder; b 1f; nop; .set pop"
            }
            _ => panic!("no part is called {name}"),
        }
    }
}
