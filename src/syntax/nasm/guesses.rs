//! Numbers that reading needs now, but that only the layout can give, as in `%if $ - $$ > 510`.
//!
//! Each gets a guess: the value that it had after the last reading. If the layout then proves a
//! guess wrong, the whole source is read again. A source that asks for none is read once.

use backpatch_base::limits;
use backpatch_base::source::Span;

use crate::asm::{Assembly, Error, SectionId};
use crate::expr::Expr;

#[derive(Clone, Copy)]
pub enum Question {
    Value(Expr),
    LoadAddress(SectionId),
}

#[derive(Default)]
pub struct Guesses {
    asked: Vec<(Question, Span)>,
    /// The answers after each reading so far.
    history: Vec<Vec<i64>>,
}

impl Guesses {
    pub fn any(&self) -> bool {
        !self.asked.is_empty()
    }

    pub fn guess(&mut self, question: Question, span: Span) -> i64 {
        self.asked.push((question, span));
        self.assumed(self.asked.len() - 1)
    }

    fn assumed(&self, index: usize) -> i64 {
        self.history.last().and_then(|answers| answers.get(index)).copied().unwrap_or(0)
    }

    /// Checks the guesses against the layout, and returns whether to read again.
    pub fn revise(&mut self, asm: &mut Assembly) -> bool {
        let (asked, mut errors) = (std::mem::take(&mut self.asked), Vec::new());
        let answer = |&(question, span): &(Question, Span)| match question {
            Question::Value(expr) => asm.final_number(expr, span).map_err(|error| errors.push(error)).unwrap_or(0),
            Question::LoadAddress(section) => asm.load_address(section) as i64,
        };
        let answers: Vec<_> = asked.iter().map(answer).collect();
        let Some(wrong) = (0..answers.len()).find(|&index| answers[index] != self.assumed(index)) else {
            errors.into_iter().for_each(|error| asm.report(error));
            return false;
        };
        let (old, new) = (self.assumed(wrong), answers[wrong]);
        let complaint = if asm.has_streamed() {
            "in one pass, this cannot depend on what follows".to_owned()
        } else if self.history.contains(&answers) {
            format!("no layout is valid, because this depends on its own effect: it goes from {old} to {new} and back")
        } else if self.history.len() >= limits::READINGS {
            format!("this has not settled within the limit of {} readings", limits::READINGS)
        } else {
            self.history.push(answers);
            return true;
        };
        // The other errors may come from the wrong guesses alone.
        asm.take_diagnostics();
        asm.report(Error::new(asked[wrong].1, complaint));
        false
    }
}
