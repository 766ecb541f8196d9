//! Every kind of relocation has a program in programs/, and docs/relocations.md says which.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Write;
use std::fs;

use backpatch::reloc::Kind;
use backpatch_harness::object::Object;
use backpatch_harness::program::{self, Recipe};
use testkit::{Scratch, Target, repository};

#[test]
fn every_kind_has_a_program_and_the_published_table_is_true() {
    let (scratch, folder) = (Scratch::new(), repository().join("programs"));
    scratch
        .run(&format!("backpatch test --programs '{}' --target mipsel,i386,x86_64 --keep kept", folder.display()))
        .ok();
    // For each kind, the programs that must link and those that must be refused.
    let mut users = BTreeMap::<String, [BTreeSet<String>; 2]>::new();
    for program in program::discover(&folder).unwrap().programs {
        for recipe in
            program.recipes.iter().filter(|recipe| !Recipe::has_c(recipe) && !program.name.starts_with("nasm/"))
        {
            let kept = scratch.path(&format!("kept/backpatch/{}.{}", program.name, recipe.target));
            for bytes in recipe.sources().flat_map(|(source, _)| fs::read(kept.join(program::object_name(source)))) {
                for relocation in
                    Object::parse(&bytes).unwrap().sections.into_iter().flat_map(|section| section.relocations)
                {
                    users.entry(relocation.kind).or_default()[usize::from(recipe.checks.refusal.is_some())]
                        .insert(program.name.clone());
                }
            }
        }
    }
    let mut tables = String::new();
    for (target, heading) in [(Target::Mips, "mips and mipsel"), (Target::I386, "i386"), (Target::X86_64, "x86_64")] {
        write!(tables, "\n## {heading}\n\n| Kind | Number | Linked by | Refused in |\n| --- | --- | --- | --- |\n")
            .unwrap();
        for kind in Kind::all(target) {
            let [linked, refused] = users.get(kind.name).unwrap_or_else(|| panic!("no program uses {}", kind.name));
            let is_about_limits = |name: &&String| {
                !name.starts_with("start/") && !name.starts_with("run/") && !name.ends_with("duplicate")
            };
            let [linked, refused] = [linked, refused]
                .map(|names| Vec::from_iter(names.iter().filter(is_about_limits).map(String::as_str)).join(", "));
            writeln!(tables, "| `{}` | {} | {linked} | {refused} |", kind.name, kind.number.unwrap()).unwrap();
        }
    }
    let page = fs::read_to_string(repository().join("docs/relocations.md")).unwrap();
    assert!(page.ends_with(&tables), "docs/relocations.md should end with:\n{tables}");
}
