//! Generated programs, register for register against SPIM.

use std::fmt::Write;

use fastrand::Rng;
use testkit::Scratch;

/// `d` is a register to write, `s` one to read, `v` a register or any number, `n` a divisor, `h` and
/// `u` 16-bit numbers, `k` a shift, and `a`, `e` and `w` addresses aligned to 1, 2 and 4 bytes.
const FORMS: &[(&str, &str)] = &[
    ("addu subu and or xor nor slt sltu mul seq sne sge sgeu sgt sgtu sle sleu", "dsv"),
    ("div divu rem remu", "dsn"),
    ("addiu slti sltiu", "dsh"),
    ("andi ori xori", "dsu"),
    ("sll srl sra rol ror", "dsk"),
    ("sllv srlv srav rol ror movn movz", "dss"),
    ("move not negu clz clo", "ds"),
    ("mult multu madd maddu", "ss"),
    ("mfhi mflo", "d"),
    ("li", "dn"),
    ("lb lbu sb ulw usw ulh ulhu ush la lwl lwr", "da"),
    ("lh lhu sh", "de"),
    ("lw sw", "dw"),
    ("beq bne bge bgeu bgt bgtu ble bleu blt bltu", "svl"),
    ("beqz bnez bgez bltz bgtz blez", "sl"),
];

const NUMBERS: [i32; 12] = [1, 2, 7, -2, -9, 32767, 32768, -32768, 65535, 65536, 0x1234_8765, -0x7fff_fff0];

fn operand(kind: char, line: usize, random: &mut Rng) -> String {
    let number = random.choice(NUMBERS).unwrap();
    let mut address = |unit: usize| match (random.usize(0..12) * unit, random.u8(0..3)) {
        (offset, 0) => format!("table+{offset}"),
        (offset, 1) => format!("later+{offset}"),
        (offset, _) => format!("{offset}($25)"),
    };
    match kind {
        'a' => address(1),
        'e' => address(2),
        'w' => address(4),
        'v' if number % 3 == 0 => "0".to_owned(),
        'n' => number.to_string(),
        'v' if random.bool() => number.to_string(),
        'h' => random.i16(..).to_string(),
        'u' => random.u16(..).to_string(),
        'k' => random.u8(1..32).to_string(),
        'l' => format!("L{}", line + random.usize(1..4)),
        _ => format!("${}", random.u8(8..24)),
    }
}

fn program(seed: u64) -> String {
    const LINES: usize = 150;
    let random = &mut Rng::with_seed(seed);
    let table = (0..14).map(|_| random.i32(..).to_string()).collect::<Vec<_>>().join(", ");
    let mut text = format!(".data\ntable: .word {table}\n.text\n.globl main\nmain: la $25, table\n");
    (8..24).for_each(|register| writeln!(text, "li ${register}, {}", random.i32(..)).unwrap());
    for line in 0..LINES {
        let (mnemonics, kinds) = random.choice(FORMS).unwrap();
        let mnemonic = random.choice(mnemonics.split(' ').collect::<Vec<_>>()).unwrap();
        let operands: Vec<_> = kinds.chars().map(|kind| operand(kind, line, random)).collect();
        writeln!(text, "L{line}: {mnemonic} {}", operands.join(", ")).unwrap();
    }
    (LINES..LINES + 3).for_each(|line| writeln!(text, "L{line}:").unwrap());
    text += ".set noat\nmove $5, $1\n.set at\nmfhi $6\nmflo $7\n";
    let registers = (5..24).map(|register| format!("move $4, ${register}"));
    let memory = (0..14).flat_map(|word| ["table", "later"].map(|label| format!("lw $4, {label}+{}", 4 * word)));
    for load in registers.chain(memory).chain(["la $4, end".to_owned()]) {
        writeln!(text, "{load}\nli $2, 1\nsyscall\nli $4, 10\nli $2, 11\nsyscall").unwrap();
    }
    text + "end: jr $ra\n.data\nlater: .space 56\n"
}

#[test]
fn generated_programs_end_with_the_same_registers_and_memory() {
    let scratch = Scratch::new();
    for seed in 0..60 {
        scratch.write("a.s", program(seed));
        let theirs = scratch.run("spim -file a.s").ok();
        let theirs = theirs.stdout.split_once("exceptions.s\n").expect("SPIM should print its banner").1;
        assert_eq!(theirs.lines().count(), 48, "seed {seed}: {theirs}");
        assert_eq!(scratch.run("backpatch run --syntax spim a.s").ok().stdout, theirs, "seed {seed}");
    }
}
