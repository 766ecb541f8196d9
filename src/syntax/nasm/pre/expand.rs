//! Expanding single-line macros.
//!
//! The rest of the line waits on a stack, its next token on top. A macro's body goes onto that
//! stack from right to left, and each name is expanded as it lands. So, as in NASM, a name at the
//! end of a body can take its arguments from the text that follows the use.

use std::rc::Rc;

use backpatch_base::limits;

use super::Preprocessor;
use super::define::{Passing, Single};
use super::paste::After;
use super::token::{Kind, Token, trim};
use crate::asm::{Error, Result};

/// The most tokens or bytes that one line may grow to.
pub const LONGEST_LINE: usize = limits::EXPANDED_LINE;

#[derive(Default)]
pub struct Progress {
    /// The macros being expanded, which are not expanded again within themselves.
    active: Vec<Rc<Single>>,
    /// The first macro that the present line used.
    pub first: Option<Token>,
    steps: u64,
    /// The least height of the stack since the outermost macro began.
    floor: usize,
}

impl Preprocessor<'_> {
    /// Runs `then` on `tokens` with their macros expanded.
    #[inline]
    pub(super) fn with_expanded<T>(
        &mut self,
        tokens: &[Token],
        then: impl FnOnce(&mut Self, &[Token]) -> Result<T>,
    ) -> Result<T> {
        let mut expanded = self.buffer();
        expanded.extend_from_slice(tokens);
        let result = self.expand(&mut expanded).and_then(|()| then(self, trim(&expanded)));
        self.recycle(expanded);
        result
    }

    pub(super) fn expand(&mut self, tokens: &mut Vec<Token>) -> Result<()> {
        let floor = self.expansion.floor;
        if self.expansion.active.is_empty() {
            self.expansion.first = None;
        }
        self.expand_once(tokens)?;
        let mut rounds = 0;
        while self.paste(tokens, After::Macros)? && self.expand_once(tokens)? {
            rounds += 1;
            if rounds > limits::EXPANSION_DEPTH {
                return Err(self.error(format!("pasting makes new macros past the limit of {} rounds", rounds - 1)));
            }
        }
        self.expansion.floor = floor;
        Ok(())
    }

    #[inline]
    fn may_expand(&self, token: Token) -> bool {
        match token.kind {
            Kind::Name => {
                let entry = self.lexicon.entry(token);
                entry.builtin.is_some()
                    || self.macros.get(entry.folded as usize).is_some_and(|it| !it.singles.is_empty())
            }
            Kind::Keyword | Kind::OfContext => true,
            _ => false,
        }
    }

    /// One sweep from left to right. Returns whether it met a macro.
    fn expand_once(&mut self, tokens: &mut Vec<Token>) -> Result<bool> {
        let Some(first) = tokens.iter().position(|&token| self.may_expand(token)) else { return Ok(false) };
        let (mut stack, steps) = (self.buffer(), self.expansion.steps);
        stack.extend(tokens.drain(first..).rev());
        while let Some(token) = stack.pop() {
            if self.may_expand(token) {
                self.expansion.floor = stack.len();
                self.push_expansion(token, &mut stack)?;
                tokens.extend(stack.drain(self.expansion.floor..).rev());
                if tokens.len() > LONGEST_LINE {
                    return Err(self.too_long());
                }
            } else {
                tokens.push(token);
            }
        }
        self.recycle(stack);
        Ok(self.expansion.steps != steps)
    }

    /// Pushes what `used` expands to, which may be itself.
    fn push_expansion(&mut self, used: Token, stack: &mut Vec<Token>) -> Result<()> {
        let name = match used.kind {
            Kind::OfContext => self.in_context(used).unwrap_or(used),
            _ => used,
        };
        let Some(mut single) = self.single(name) else { return self.push_builtin(used, stack) };
        let mut arguments = None;
        if !single.parameters.is_empty() {
            arguments = self.arguments_on(stack)?;
            let fits =
                |it: &&Rc<Single>| it.name.answers_to(name) && arguments.is_some_and(|(_, count)| it.takes(count));
            match self.namesakes(name).and_then(|namesakes| namesakes.singles.iter().rfind(fits)) {
                Some(fitting) => single = fitting,
                None => {
                    stack.push(used);
                    return Ok(());
                }
            }
        }
        if self.expansion.active.iter().any(|active| Rc::ptr_eq(active, single)) {
            stack.push(used);
            return Ok(());
        }
        // Most macros are a number or a register, with nothing more to expand.
        if let ([only], None) = (&single.body[..], arguments)
            && matches!(only.kind, Kind::Number | Kind::Name)
            && !self.may_expand(*only)
        {
            stack.push(*only);
            self.note_step(used);
            return Ok(());
        }
        let single = Rc::clone(single);
        self.note_step(used);
        self.parser.input.enter(self.at)?;
        self.expansion.active.push(Rc::clone(&single));
        let result = self.push_body(&single, used, arguments.map(|(length, _)| length), stack);
        self.expansion.active.pop();
        self.parser.input.leave();
        result
    }

    #[inline]
    pub(super) fn note_step(&mut self, used: Token) {
        self.expansion.steps += 1;
        self.expansion.first.get_or_insert(used);
    }

    fn push_body(&mut self, single: &Single, used: Token, call: Option<usize>, stack: &mut Vec<Token>) -> Result<()> {
        let arguments = match call {
            Some(length) => self.take_arguments(stack, length, &single.parameters)?,
            None => Vec::new(),
        };
        let height = stack.len();
        let mut has_text_after = false;
        for token in single.body.iter().rev() {
            let before = stack.len();
            match token.kind {
                Kind::Argument => {
                    let argument = arguments.get(token.index as usize).map_or(&[][..], Vec::as_slice);
                    argument.iter().rev().try_for_each(|&token| self.push(token, stack))?;
                    has_text_after = false;
                }
                Kind::OwnName if self.lexicon.text(*token).ends_with(b"??") => stack.push(single.name.token),
                Kind::OwnName => stack.push(used),
                Kind::OptionalComma => stack.extend(has_text_after.then_some(Token::COMMA)),
                _ => self.push(*token, stack)?,
            }
            has_text_after |= stack.len() > before && stack.last() != Some(&Token::SPACE);
        }
        arguments.into_iter().for_each(|argument| self.recycle(argument));
        if stack.len() > LONGEST_LINE {
            return Err(self.too_long());
        }
        self.spend(single.body.len() + stack.len().saturating_sub(height))
    }

    #[inline]
    pub(super) fn push(&mut self, token: Token, stack: &mut Vec<Token>) -> Result<()> {
        if self.may_expand(token) {
            return self.push_expansion(token, stack);
        }
        stack.push(token);
        Ok(())
    }

    /// If a bracketed list is on top of `stack`: how many tokens it has, and how many arguments.
    pub(super) fn arguments_on(&self, stack: &[Token]) -> Result<Option<(usize, usize)>> {
        let mut tokens = stack.iter().rev().zip(1..).skip_while(|(token, _)| **token == Token::SPACE);
        if !matches!(tokens.next(), Some((&Token::OPEN, _))) {
            return Ok(None);
        }
        let (mut nesting, mut count) = (Nesting::default(), 1);
        for (&token, length) in tokens {
            match token {
                Token::CLOSE if nesting.is_outermost() => return Ok(Some((length, count))),
                Token::COMMA if nesting.is_outermost() => count += 1,
                _ => nesting.pass(token),
            }
        }
        Err(self.error("the arguments of a macro have no `)`"))
    }

    /// Takes a list of `length` tokens from `stack`. Arguments beyond `parameters` are plain.
    pub(super) fn take_arguments(
        &mut self,
        stack: &mut Vec<Token>,
        length: usize,
        parameters: &[Passing],
    ) -> Result<Vec<Vec<Token>>> {
        let (mut list, height) = (self.buffer(), stack.len() - length);
        list.extend(stack.drain(height..).skip(1).rev().skip_while(|&token| token == Token::SPACE).skip(1));
        self.expansion.floor = self.expansion.floor.min(height);
        let (mut arguments, mut rest) = (Vec::new(), Some(&list[..]));
        while let Some(tokens) = rest {
            let passing = parameters.get(arguments.len()).copied().unwrap_or_default();
            let mut nesting = Nesting::default();
            let end = tokens.iter().position(|&token| {
                nesting.pass(token);
                token == Token::COMMA && nesting.is_outermost() && !passing.is_greedy
            });
            rest = end.map(|end| &tokens[end + 1..]);
            arguments.push(self.argument(&tokens[..end.unwrap_or(tokens.len())], passing)?);
        }
        self.recycle(list);
        Ok(arguments)
    }

    fn argument(&mut self, written: &[Token], passing: Passing) -> Result<Vec<Token>> {
        let mut argument = self.buffer();
        let tokens = match trim(written) {
            _ if passing.is_verbatim => written,
            [Token::OPEN_BRACE, inner @ .., Token::CLOSE_BRACE] => inner,
            trimmed => trimmed,
        };
        if passing.as_number {
            let value = self.evaluate(tokens)?;
            self.lexicon.push_number(value, &mut argument);
        } else {
            argument.extend_from_slice(tokens);
        }
        if passing.as_string {
            let text = self.with_expanded(&argument, Self::spelled)?;
            argument.clear();
            argument.push(self.string_token(&text));
        }
        Ok(argument)
    }

    #[cold]
    pub(super) fn too_long(&mut self) -> Error {
        self.parser.input.is_exhausted = true;
        self.error(format!("this line expands past the limit of {} MiB", LONGEST_LINE >> 20))
    }
}

/// Open brackets and braces. Within braces, brackets do not count.
#[derive(Default)]
struct Nesting {
    brackets: usize,
    braces: usize,
}

impl Nesting {
    fn is_outermost(&self) -> bool {
        self.brackets + self.braces == 0
    }

    #[inline]
    fn pass(&mut self, token: Token) {
        match token {
            Token::OPEN_BRACE => self.braces += 1,
            Token::CLOSE_BRACE => self.braces = self.braces.saturating_sub(1),
            Token::OPEN if self.braces == 0 => self.brackets += 1,
            Token::CLOSE if self.braces == 0 => self.brackets = self.brackets.saturating_sub(1),
            _ => {}
        }
    }
}
