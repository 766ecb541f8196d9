//! The values of a script's expressions, by the rules of GNU ld's manual.

use super::marker::Marker;
use super::pass::Pass;
use super::{COMMON_PAGE_SIZE, Layout, align_up};
use crate::link::error::show;
use crate::link::ids::OutputId;
use crate::link::program::Site;
use crate::link::script::{Binary, Expr, Function, Query, Unary};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Value {
    pub number: u64,
    pub base: Base,
}

/// What a value counts from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Base {
    /// Nothing: it is a plain number.
    None,
    Absolute,
    Section(OutputId),
}

impl Value {
    pub fn plain(number: u64) -> Self {
        Self { number, base: Base::None }
    }

    pub fn absolute(number: u64) -> Self {
        Self { number, base: Base::Absolute }
    }

    pub fn relative(output: OutputId, number: u64) -> Self {
        Self { number, base: Base::Section(output) }
    }

    pub fn at(output: OutputId, layout: &Layout, address: u64) -> Self {
        Self::relative(output, address.wrapping_sub(layout.outputs[output].address))
    }

    pub fn address(self, layout: &Layout) -> u64 {
        match self.base {
            Base::Section(output) => layout.outputs[output].address.wrapping_add(self.number),
            Base::None | Base::Absolute => self.number,
        }
    }
}

impl<'a> Pass<'_, 'a> {
    pub fn address_of(&mut self, expression: &Expr<'a>) -> u64 {
        self.evaluate(expression).address(&self.layout)
    }

    /// `address`, counted from the output section that is being filled, if any is.
    fn here(&self, address: u64) -> Value {
        self.current.map_or(Value::absolute(address), |output| Value::at(output, &self.layout, address))
    }

    /// A fault is recorded, and counts only if the last pass has it too.
    pub fn evaluate(&mut self, expression: &Expr<'a>) -> Value {
        match expression {
            Expr::Number(number) => Value::plain(*number),
            Expr::Dot => self.here(self.dot),
            Expr::HeaderSize => Value::plain(self.layout.header_size),
            Expr::MaxPageSize => Value::plain(self.job.page_size()),
            Expr::CommonPageSize => Value::plain(COMMON_PAGE_SIZE),
            Expr::Symbol(name) => self.symbol(name),
            Expr::Unary(operator, operand) => {
                let value = self.evaluate(operand);
                match operator {
                    Unary::Negate => Value { number: value.number.wrapping_neg(), ..value },
                    Unary::Complement => Value { number: !value.number, ..value },
                    Unary::Not => Value::plain((value.address(&self.layout) == 0).into()),
                }
            }
            Expr::Binary(operator, operands) => {
                let (left, right) = (self.evaluate(&operands[0]), self.evaluate(&operands[1]));
                self.binary(*operator, left, right)
            }
            Expr::Choice(parts) => {
                let holds = self.address_of(&parts[0]) != 0;
                self.evaluate(&parts[if holds { 1 } else { 2 }])
            }
            Expr::Call(function, arguments) => self.call(*function, arguments),
            Expr::Query(query, name) => self.query(*query, name),
            Expr::SegmentStart(name, default) => {
                let options = self.job.options;
                let named =
                    options.section_starts.iter().find(|start| start.0.as_bytes().strip_prefix(b".") == Some(name));
                let given = if *name == b"text-segment" { options.image_base } else { named.map(|start| start.1) };
                given.map_or_else(|| self.evaluate(default), Value::absolute)
            }
            Expr::Assert(condition, message) => {
                let value = self.evaluate(condition);
                if value.address(&self.layout) == 0 {
                    self.complain(show(message));
                }
                value
            }
        }
    }

    fn symbol(&mut self, name: &[u8]) -> Value {
        let program = self.job.program;
        let Some(id) = program.globals.find(name) else {
            return self.fail(format!("undefined symbol `{}`", show(name)));
        };
        let global = &program.globals.table[id];
        let value = match global.site {
            _ if self.assigned.contains(&id) => self.layout.computed[&id],
            Site::In(section, offset) => match self.job.locate(&self.layout, section, offset) {
                Some((output, address)) => Value::at(output, &self.layout, address),
                None => self.fail(format!("`{}` is in a section that is not linked", show(name))),
            },
            Site::Absolute(number) => Value::absolute(number),
            _ if !global.is_computed => self.fail(format!("undefined symbol `{}`", show(name))),
            _ => match Marker::named(name, program.target.arch()).filter(|_| !self.job.scripted.contains(&id)) {
                Some(marker) => self.marker(marker),
                None => self.layout.computed.get(&id).copied().unwrap_or(Value::absolute(0)),
            },
        };
        if value.base == Base::Absolute && self.current.is_some() { Value::plain(value.number) } else { value }
    }

    fn fail(&mut self, message: String) -> Value {
        self.complain(message);
        Value::plain(0)
    }

    fn binary(&mut self, operator: Binary, left: Value, right: Value) -> Value {
        use Binary::{Both, Either, Equal, Greater, GreaterOrEqual, Less, LessOrEqual, Max, Min, NotEqual};
        // Outside an output section, a number that meets an address is an address.
        let compares =
            matches!(operator, Less | LessOrEqual | Greater | GreaterOrEqual | Equal | NotEqual | Both | Either);
        let keeps_section = self.current.is_some() || matches!(operator, Binary::Add | Binary::Subtract);
        let (a, b, base) = match (left.base, right.base) {
            (Base::None, Base::None) => (left.number, right.number, Base::None),
            (base @ Base::Section(_), Base::None) | (Base::None, base @ Base::Section(_)) if keeps_section => {
                (left.number, right.number, base)
            }
            (a, b) if a == b && matches!(operator, Max | Min) => (left.number, right.number, a),
            (a, b) if a == b && self.current.is_some() => (left.number, right.number, Base::None),
            _ => (left.address(&self.layout), right.address(&self.layout), Base::Absolute),
        };
        let number = match operator {
            Binary::Divide | Binary::Remainder if b == 0 => return self.fail("division by zero".into()),
            Binary::Divide => (a as i64).wrapping_div(b as i64) as u64,
            Binary::Remainder => (a as i64).wrapping_rem(b as i64) as u64,
            Binary::Multiply => a.wrapping_mul(b),
            Binary::Add => a.wrapping_add(b),
            Binary::Subtract => a.wrapping_sub(b),
            Binary::ShiftLeft => a.wrapping_shl(b as u32),
            Binary::ShiftRight => a.wrapping_shr(b as u32),
            Binary::And => a & b,
            Binary::Xor => a ^ b,
            Binary::Or => a | b,
            Max => a.max(b),
            Min => a.min(b),
            Less => (a < b).into(),
            LessOrEqual => (a <= b).into(),
            Greater => (a > b).into(),
            GreaterOrEqual => (a >= b).into(),
            Equal => (a == b).into(),
            NotEqual => (a != b).into(),
            Both => (a != 0 && b != 0).into(),
            Either => (a != 0 || b != 0).into(),
        };
        Value { number, base: if compares { Base::None } else { base } }
    }

    fn call(&mut self, function: Function, arguments: &[Expr<'a>]) -> Value {
        let first = self.evaluate(&arguments[0]);
        let (address, second) = (first.address(&self.layout), arguments.get(1).map(|second| self.address_of(second)));
        match (function, second) {
            (Function::Absolute | Function::DataSegmentEnd, _) => Value::absolute(address),
            (Function::Align, None) => self.here(align_up(self.dot, address)),
            (Function::Align, Some(align)) => {
                Value { number: first.number.wrapping_add(align_up(address, align).wrapping_sub(address)), ..first }
            }
            (Function::Log2Ceiling, _) => Value::plain((64 - address.saturating_sub(1).leading_zeros()).into()),
            (Function::DataSegmentAlign, _) => {
                let start = align_up(self.dot, address).wrapping_add(self.dot & address.wrapping_sub(1));
                self.layout.relro = start..start;
                Value::absolute(start)
            }
            (Function::DataSegmentRelroEnd, end) if self.job.options.no_relro => Value::absolute(end.unwrap_or(0)),
            (Function::DataSegmentRelroEnd, end) => {
                self.layout.relro.end = align_up(end.unwrap_or(0), COMMON_PAGE_SIZE);
                Value::absolute(self.layout.relro.end)
            }
        }
    }

    fn query(&mut self, query: Query, name: &[u8]) -> Value {
        let (plan, globals) = (self.job.plan, &self.job.program.globals);
        match query {
            Query::Defined => {
                let is_defined = |id| self.assigned.contains(&id) || globals.table[id].site != Site::Undefined;
                Value::plain(globals.find(name).is_some_and(is_defined).into())
            }
            Query::Origin | Query::Length => {
                match self.region_named(name).and_then(|index| self.layout.regions.get(index)) {
                    Some(region) if query == Query::Origin => Value::absolute(region.origin),
                    Some(region) => Value::plain(region.length),
                    None => Value::plain(0),
                }
            }
            _ => match plan.named(name).map(|id| (id, self.layout.outputs[id])) {
                None => self.fail(format!("there is no output section {}", show(name))),
                Some((id, _)) if query == Query::Address => Value::relative(id, 0),
                Some((_, placed)) if query == Query::LoadAddress => Value::absolute(placed.load_address),
                Some((_, placed)) if query == Query::Size => Value::plain(placed.size),
                Some((_, placed)) => Value::plain(placed.align),
            },
        }
    }
}
