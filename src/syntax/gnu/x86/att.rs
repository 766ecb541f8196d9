//! Operands in AT&T syntax: `$imm`, `%reg` and `%seg:disp(base,index,scale)`, with the source first.

use super::names::Spelling;
use super::{Reader, X86};
use crate::asm::{Error, Result};
use crate::isa::x86::{Class, Instruction, Memory, Operand, Register, Value};
use crate::syntax::cursor::Cursor;

impl X86 {
    #[inline]
    pub(super) fn att_operands(
        &mut self,
        reader: &mut Reader,
        spelling: Spelling,
        instruction: &mut Instruction,
        cursor: &mut Cursor<'_>,
    ) -> Result<()> {
        if spelling.is_branch {
            return self.att_branch(reader, spelling, instruction, cursor);
        }
        self.operands(instruction, cursor, true, |machine, _, cursor| machine.att_operand(reader, cursor))?;
        if !spelling.keeps_order {
            instruction.operands_mut().reverse();
        }
        Ok(())
    }

    /// A bare address is the target itself, and `*` marks an operand that holds the target.
    #[inline]
    fn att_branch(
        &mut self,
        reader: &mut Reader,
        spelling: Spelling,
        instruction: &mut Instruction,
        cursor: &mut Cursor<'_>,
    ) -> Result<()> {
        let mut after_segment = *cursor;
        let segment = self
            .register(&mut after_segment)?
            .filter(|it| it.class == Class::Segment && after_segment.eat(b':') && after_segment.peek() == Some(b'*'));
        *cursor = if segment.is_some() { after_segment } else { *cursor };
        let has_star = cursor.eat(b'*');
        let mut operand = self.att_operand(reader, cursor)?;
        if let Operand::Memory(memory) = &mut operand {
            memory.segment = memory.segment.or(segment);
        }
        match operand {
            Operand::Immediate(_) if !has_star && cursor.eat(b',') => {
                instruction.push(operand)?;
                return instruction.push(self.att_operand(reader, cursor)?);
            }
            Operand::Immediate(_) => return Err(Error::new(instruction.span, "a branch target takes no `$`")),
            _ if has_star => {}
            Operand::Memory(Memory { segment: None, base: None, index: None, displacement, .. })
                if !spelling.is_far() =>
            {
                return instruction.push(Operand::Immediate(displacement));
            }
            _ => reader
                .asm
                .report(Error::warning(instruction.span, "an indirect branch should have `*` before its operand")),
        }
        instruction.push(operand)
    }

    #[inline]
    fn att_operand(&mut self, reader: &mut Reader, cursor: &mut Cursor<'_>) -> Result<Operand> {
        if cursor.eat(b'$') {
            return Ok(Operand::Immediate(self.value(reader, cursor)?));
        }
        let mut memory = Memory::at(Value::ZERO);
        if let Some(register) = self.register(cursor)? {
            if register.class != Class::Segment || !cursor.eat(b':') {
                return Ok(Operand::Register(register));
            }
            memory.segment = Some(register);
        }
        if !self.starts_registers(*cursor) {
            memory.displacement = self.value(reader, cursor)?;
        }
        if cursor.eat(b'(') {
            self.att_registers(reader, &mut memory, cursor)?;
        }
        // The port of `in` and `out` may be written as if it were an address.
        let is_port =
            memory.base == Some(Register::DX) && memory.index.is_none() && memory.displacement.number() == Some(0);
        Ok(if is_port { Operand::Register(Register::DX) } else { Operand::Memory(memory) })
    }

    /// Whether a bracket comes next that holds registers, and not an expression.
    #[inline]
    fn starts_registers(&self, mut ahead: Cursor<'_>) -> bool {
        ahead.eat(b'(') && (matches!(ahead.peek(), Some(b'%' | b',')) || !matches!(self.register(&mut ahead), Ok(None)))
    }

    /// Reads `base,index,scale)`, of which any part may be missing.
    #[inline]
    fn att_registers(&mut self, reader: &mut Reader, memory: &mut Memory, cursor: &mut Cursor<'_>) -> Result<()> {
        memory.base = self.register(cursor)?;
        if cursor.eat(b',') {
            memory.index = self.register(cursor)?;
            if (memory.index.is_none() || cursor.eat(b',')) && cursor.peek() != Some(b')') {
                let start = cursor.start();
                memory.scale = match reader.number(cursor)? {
                    scale @ (1 | 2 | 4 | 8) if memory.index.is_some() || scale == 1 => scale as u8,
                    _ if memory.index.is_none() => {
                        return Err(Error::new(cursor.span_from(start), "a scale needs an index register"));
                    }
                    _ => return Err(Error::new(cursor.span_from(start), "a scale must be 1, 2, 4 or 8")),
                };
            }
        } else if memory.base.is_none() {
            return Err(cursor.unexpected("a register"));
        }
        cursor.expect(b')')
    }
}
