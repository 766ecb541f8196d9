//! x86 sources that stress the choice between short and long forms.

use std::fmt::Write;

/// The shape of a source.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Shape {
    /// Jumps to labels that are mostly within 100 lines.
    Random,
    /// The same, with half of the lines adding the difference of two labels.
    Mixed,
    /// Each jump grows only once the next one has grown.
    Chain,
}

/// The syntax to write.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Dialect {
    /// AT&T.
    Gnu,
    /// What NASM, yasm and fasm all read.
    Nasm,
}

/// A 32-bit source of `count` instructions.
pub fn source(shape: Shape, count: usize, seed: u64, dialect: Dialect) -> String {
    let is_gnu = dialect == Dialect::Gnu;
    let mut text = String::from(if is_gnu { ".code32\n" } else { "use32\n" });
    let pad = |size: usize| if is_gnu { format!(".fill {size}, 1, 0x90\n") } else { format!("times {size} db 0x90\n") };
    let mut random = fastrand::Rng::with_seed(seed);
    // Twelve uniform numbers add up to a nearly normal one.
    let near = |random: &mut fastrand::Rng, line: usize| {
        let spread = 36.0 * ((0..12).map(|_| random.f64()).sum::<f64>() - 6.0);
        line.saturating_add_signed(spread.round() as isize).min(count - 1)
    };
    for line in 0..count {
        let (target, other) = (near(&mut random, line), near(&mut random, line));
        match shape {
            Shape::Chain if line == 0 => write!(text, "jmp L0\n{}", pad(100)),
            Shape::Chain => write!(text, "jmp L{line}\n{}L{}:\n{}", pad(25), line - 1, pad(75)),
            Shape::Mixed if random.bool() => match dialect {
                Dialect::Gnu => writeln!(text, "L{line}: addl $L{target}-L{other}, %ebx"),
                Dialect::Nasm => writeln!(text, "L{line}: add ebx, L{target}-L{other}"),
            },
            Shape::Random | Shape::Mixed => writeln!(text, "L{line}: jmp L{target}"),
        }
        .unwrap();
    }
    if shape == Shape::Chain {
        writeln!(text, "{}L{}:", pad(128), count - 1).unwrap();
    }
    text
}
