//! The first step for a line: putting in the running macro's parameters, and what `%[...]` gives.

use super::Preprocessor;
use super::body::Line;
use super::expand::LONGEST_LINE;
use super::multi::Call;
use super::paste::After;
use super::token::{Kind, Token, trim};
use crate::asm::Result;
use crate::syntax::cursor::parse_digits;

/// Each condition code beside its opposite.
const OPPOSITES: [(&str, &str); 15] = [
    ("a", "na"),
    ("ae", "nae"),
    ("b", "nb"),
    ("be", "nbe"),
    ("c", "nc"),
    ("e", "ne"),
    ("g", "ng"),
    ("ge", "nge"),
    ("l", "nl"),
    ("le", "nle"),
    ("o", "no"),
    ("p", "np"),
    ("pe", "po"),
    ("s", "ns"),
    ("z", "nz"),
];

impl Call {
    /// The argument of this number, counted from 1. One that was not given is empty.
    #[inline]
    fn argument(&self, number: usize) -> &[Token] {
        self.arguments.get(number.wrapping_sub(1)).map_or(&[], |range| &self.tokens[range.clone()])
    }
}

impl Preprocessor<'_> {
    /// Runs `then` on the tokens of `line`, with the parameters in place.
    #[inline]
    pub(super) fn with_parameters<T>(
        &mut self,
        line: &Line,
        then: impl FnOnce(&mut Self, &[Token]) -> Result<T>,
    ) -> Result<T> {
        if !line.has_parameters {
            return then(self, &line.tokens);
        }
        let mut tokens = self.buffer();
        let result = self.substitute(&line.tokens, &mut tokens).and_then(|()| then(self, trim(&tokens)));
        self.recycle(tokens);
        result
    }

    fn substitute(&mut self, tokens: &[Token], out: &mut Vec<Token>) -> Result<()> {
        for &token in tokens {
            if !token.is_substituted() {
                out.push(token);
                continue;
            }
            match (token.kind, self.lexicon.text(token), self.calls.last()) {
                (Kind::Parameter, &[_, digit @ b'1'..=b'9'], Some(call)) => {
                    out.extend_from_slice(call.argument((digit - b'0').into()));
                }
                (Kind::Indirect, ..) => self.indirect(token, out)?,
                (Kind::OwnName, b"%?", Some(call)) => out.push(call.name),
                (Kind::OwnName, b"%??", Some(call)) => out.push(call.definition.name.token),
                (Kind::OwnName, ..) => out.push(token),
                (Kind::OfCall, _, Some(call)) => out.push(self.unique_name(call.serial, token, 2)),
                _ => self.rare_parameter(token, out)?,
            }
            if out.len() > LONGEST_LINE {
                return Err(self.too_long());
            }
        }
        self.spend(out.len())?;
        self.paste(out, After::Parameters).map(drop)
    }

    fn indirect(&mut self, token: Token, out: &mut Vec<Token>) -> Result<()> {
        let text = self.lexicon.text(token);
        let (inner, mut written, mut tokens) = (text[2..text.len() - 1].to_vec(), self.buffer(), self.buffer());
        self.lexicon.split(&inner, &mut written);
        self.parser.input.enter(self.at)?;
        let result = self.substitute(&written, &mut tokens).and_then(|()| self.expand(&mut tokens));
        self.parser.input.leave();
        out.extend_from_slice(&tokens);
        self.recycle(written);
        self.recycle(tokens);
        result
    }

    fn rare_parameter(&mut self, token: Token, out: &mut Vec<Token>) -> Result<()> {
        let fault = |this: &Self, what: &str| this.error(format!("`{}` {what}", this.lexicon.shown(token)));
        let call = self.calls.last().ok_or_else(|| fault(self, "is not inside a macro"))?;
        let count = call.arguments.len();
        let number = |digits: &[u8]| parse_digits(digits, 10).map(|number| number as usize);
        match &self.lexicon.text(token)[1..] {
            b"0" => self.lexicon.push_number(count as i64, out),
            b"00" => out.extend(call.label),
            range if range.contains(&b':') => {
                let bound = |text: &[u8]| match text {
                    [b'-', digits @ ..] => (count + 1).checked_sub(number(digits)?),
                    _ => number(text),
                };
                let mut bounds = range.splitn(2, |&byte| byte == b':').map(bound);
                let mut bound = || bounds.next()?.filter(|bound| (1..=count).contains(bound));
                let (first, last) = bound().zip(bound()).ok_or_else(|| fault(self, "is outside the parameters"))?;
                for step in 0..=first.abs_diff(last) {
                    out.extend((step > 0).then_some(Token::COMMA));
                    out.extend_from_slice(call.argument(if first < last { first + step } else { first - step }));
                }
            }
            [sign @ (b'+' | b'-'), digits @ ..] => {
                let written = number(digits).and_then(|number| call.argument(number).first());
                let written = written.map(|&code| self.lexicon.shown(code).to_ascii_lowercase()).unwrap_or_default();
                let pairs = OPPOSITES.into_iter().flat_map(|(code, opposite)| [(code, opposite), (opposite, code)]);
                let code = match pairs.into_iter().find(|pair| pair.0 == written) {
                    Some((_, opposite)) if *sign == b'-' => opposite,
                    Some(_) => &written,
                    None if *sign == b'+' && matches!(&*written, "cxz" | "ecxz" | "rcxz") => &written,
                    None => return Err(fault(self, "needs a condition code that can be reversed, such as `ne`")),
                };
                out.push(self.lexicon.token(Kind::Name, code.as_bytes()));
            }
            digits => {
                out.extend_from_slice(call.argument(number(digits).ok_or_else(|| fault(self, "is no parameter"))?))
            }
        }
        Ok(())
    }
}
