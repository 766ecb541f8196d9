//! What the fuzz targets share.

use backpatch::Target;
use backpatch::syntax::{self, Options, Placement, Strategy, Syntax};

/// Assembles `text` under settings that its length picks, and renders all that comes out.
pub fn assemble(text: &[u8], syntax: Syntax, targets: &[Target]) {
    let pick = text.len();
    let mut options = Options { syntax: Some(syntax), ..Options::new(targets[pick % targets.len()]) };
    options.relaxation.strategy = Strategy::ALL.get(pick / 3 % 7).copied();
    options.placement = if pick % 5 == 0 { Placement::Flat { origin: 0x100 } } else { Placement::Relocatable };
    (options.debug_lines, options.listing, options.trace) = (pick % 11 == 0, pick % 13 == 0, pick % 17 == 0);
    let assembled = syntax::assemble("a.s", text, &options);
    assembled.diagnostics.iter().take(3).for_each(|diagnostic| drop(diagnostic.to_string()));
    if let Some(object) = assembled.object {
        drop((object.elf(), object.statements().count(), object.image(None)));
    }
}
