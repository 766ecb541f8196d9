//! Random programs. `SEEDS=100000` tries more of them.

use rayon::prelude::*;

use super::duel::Duel;
use super::generate::Generator;

#[test]
fn random_programs_agree_with_gnu_as() {
    let seeds = std::env::var("SEEDS").map_or(400, |count| count.parse().unwrap());
    (0..seeds).into_par_iter().for_each(|seed| {
        let mut generator = Generator::new(seed);
        let (target, flags) = generator.machine();
        Duel::new(target, &flags).assert_same(generator.program(60));
    });
}
