//! The few lines of assembly, besides the forms, that a case is made of. `{}` stands for an operand.

use crate::Target;
use crate::toolchain::Syntax;

/// Directives.
pub struct Directives {
    pub comment: &'static str,
    pub extension: &'static str,
    pub global: &'static str,
    pub weak: &'static str,
    pub external: &'static str,
    pub common: &'static str,
    pub constant: &'static str,
    pub text: &'static str,
    pub code_section: &'static str,
    pub strings: &'static str,
    pub thread_section: &'static str,
    pub string: &'static str,
    pub reserve: &'static str,
    /// Bytes that trap if they are run.
    pub fill: &'static str,
}

/// Instructions. None but `check_symbol` and `set_up_base` needs a relocation.
pub struct Code {
    pub prologue: &'static str,
    /// The register that some forms count from, and how to load it.
    pub base: &'static str,
    pub set_up_base: &'static str,
    pub call: &'static str,
    /// Makes the result a constant.
    pub load_constant: &'static str,
    /// Replaces the result with the 1, 2, 4 or 8 bytes that it points to.
    pub fetch: [&'static str; 4],
    pub check_constant: &'static str,
    pub check_symbol: &'static str,
    pub landing: &'static str,
    pub epilogue: &'static str,
}

const GNU: Directives = Directives {
    comment: "#",
    extension: "s",
    global: ".globl {}",
    weak: ".weak {}",
    external: "",
    common: ".comm {}, 16, 8",
    constant: " = {}",
    text: ".text",
    code_section: ".section {}, \"ax\", @progbits",
    strings: ".section .rodata.str1.1, \"aMS\", @progbits, 1",
    thread_section: ".section .tbss, \"awT\", @nobits;.balign 16",
    string: ".asciz \"{}\"",
    reserve: ".space {}",
    fill: ".fill {}, 1, 0xcc",
};

/// On MIPS, 0xcccccccc is a harmless prefetch, and 0xecececec a reserved instruction.
const GNU_MIPS: Directives = Directives { fill: ".fill {}, 1, 0xec", ..GNU };

const NASM: Directives = Directives {
    comment: ";",
    extension: "asm",
    global: "global {}",
    weak: "global {}:weak",
    external: "extern {}",
    common: "common {} 16:8",
    constant: " equ {}",
    text: "section .text",
    code_section: "section {} progbits alloc exec align=1",
    strings: "section .rodata.str1.1 progbits alloc merge strings byte align=1",
    thread_section: "section .tbss nobits alloc write tls align=16",
    string: "db \"{}\", 0",
    reserve: "resb {}",
    fill: "times {} db 0xcc",
};

const MIPS: Code = Code {
    prologue: ".globl __start;__start:;li $a0, 1",
    base: "$gp",
    set_up_base: "li $gp, {}",
    call: "li $t9, {};jalr $s1, $t9;nop",
    load_constant: "li $t0, {}",
    fetch: ["lbu $t0, 0($t0)", "lhu $t0, 0($t0)", "lw $t0, 0($t0)", ""],
    check_constant: "li $t1, {};bne $t0, $t1, finish;nop",
    check_symbol: "la $t1, {};bne $t0, $t1, finish;nop",
    landing: "jr $s1;li $t0, {}",
    epilogue: "li $a0, 42;finish:;li $v0, 4001;syscall",
};

const I386: Code = Code {
    prologue: ".globl _start;_start:;mov $1, %ebx",
    base: "%ecx",
    set_up_base: "call 1f;1: pop %ecx;add $_GLOBAL_OFFSET_TABLE_ + (. - 1b), %ecx",
    // Clearing the carry and setting the count makes each conditional jump go.
    call: "mov ${}, %eax;xor %ecx, %ecx;call *%eax",
    load_constant: "mov ${}, %eax",
    fetch: ["movzbl (%eax), %eax", "movzwl (%eax), %eax", "mov (%eax), %eax", ""],
    check_constant: "cmp ${}, %eax;jne finish",
    check_symbol: "cmp ${}, %eax;jne finish",
    landing: "mov ${}, %eax;ret;int3;int3",
    epilogue: "mov $42, %ebx;finish:;mov $1, %eax;int $0x80",
};

const X86_64: Code = Code {
    prologue: ".globl _start;_start:;mov $1, %edi",
    base: "no register",
    set_up_base: "",
    call: "movabs ${}, %rax;xor %ecx, %ecx;call *%rax",
    load_constant: "movabs ${}, %rax",
    fetch: ["movzbl (%rax), %eax", "movzwl (%rax), %eax", "mov (%rax), %eax", "mov (%rax), %rax"],
    check_constant: "movabs ${}, %rdx;cmp %rdx, %rax;jne finish",
    check_symbol: "movabs ${}, %rdx;cmp %rdx, %rax;jne finish",
    epilogue: "mov $42, %edi;finish:;mov $60, %eax;syscall",
    ..I386
};

const NASM_I386: Code = Code {
    prologue: "global _start;_start:;mov ebx, 1",
    base: "ecx",
    set_up_base: "extern _GLOBAL_OFFSET_TABLE_;call $ + 5;pop ecx;add ecx, _GLOBAL_OFFSET_TABLE_ + $$ - ($ - 1) wrt ..gotpc",
    call: "mov eax, {};xor ecx, ecx;call eax",
    load_constant: "mov eax, {}",
    fetch: ["movzx eax, byte [eax]", "movzx eax, word [eax]", "mov eax, [eax]", ""],
    check_constant: "mov edx, {};cmp eax, edx;jne finish",
    check_symbol: "mov edx, {};cmp eax, edx;jne finish",
    landing: "mov eax, {};ret;int3;int3",
    epilogue: "mov ebx, 42;finish:;mov eax, 1;int 0x80",
};

const NASM_X86_64: Code = Code {
    prologue: "global _start;_start:;mov edi, 1",
    base: X86_64.base,
    call: "mov rax, {};xor ecx, ecx;call rax",
    load_constant: "mov rax, {}",
    fetch: ["movzx eax, byte [rax]", "movzx eax, word [rax]", "mov eax, [rax]", "mov rax, [rax]"],
    check_constant: "mov rdx, qword {};cmp rax, rdx;jne finish",
    check_symbol: "mov rdx, qword {};cmp rax, rdx;jne finish",
    epilogue: "mov edi, 42;finish:;mov eax, 60;syscall",
    ..NASM_I386
};

pub fn dialect(target: Target, syntax: Syntax) -> (&'static Directives, &'static Code) {
    match (target, syntax) {
        (Target::Mips | Target::Mipsel, _) => (&GNU_MIPS, &MIPS),
        (Target::X86_64, Syntax::Nasm) => (&NASM, &NASM_X86_64),
        (Target::X86_64, _) => (&GNU, &X86_64),
        (_, Syntax::Nasm) => (&NASM, &NASM_I386),
        _ => (&GNU, &I386),
    }
}
