//! Describes structs and unions: each member's type, and its offset as the compiler gives it.

use std::collections::BTreeSet;

use super::describe::{Describer, UNANSWERED};
use super::lowered::{Member, Record};
use super::question::Question;
use crate::interface::{Bindable, Definition, Field, Shape, Type, TypeLayout};

impl Describer<'_> {
    /// Members of bases and of anonymous structs are all asked about as members of `cpp`.
    pub fn record(&mut self, record: &Record, name: &str, cpp: &str) -> Bindable<Shape> {
        // Every field gets to ask its questions before the first that failed is looked at.
        let mut fields: Vec<Bindable<Field>> = Vec::new();
        let mut bit_fields = Vec::new();
        let mut stack = Vec::from_iter(record.members.iter().rev());
        while let Some(member) = stack.pop() {
            match member {
                Member::Bits(text) => bit_fields.push(text.clone()),
                Member::Field(field, _)
                    if field.starts_with("__vptr") || field.starts_with("__v_") =>
                {
                    return Err("it has virtual functions or bases".into());
                }
                Member::Field(field, Type::Named(base)) if field.starts_with("__b_") => {
                    let base =
                        self.lowered.records.get(base).ok_or("its base could not be read")?;
                    stack.extend(base.members.iter().rev());
                }
                Member::Field(field, ty) => fields.push(self.field(field, ty, cpp)),
                Member::Anonymous(inner) => {
                    fields.push(self.anonymous(inner, name, fields.len(), cpp))
                }
            }
        }
        let fields = fields.into_iter().collect::<Bindable<Vec<_>>>()?;
        let names = BTreeSet::from_iter(fields.iter().map(|field| &field.name));
        if names.len() < fields.len() {
            return Err("a member hides one of its base".into());
        }
        Ok(Shape::Record { is_union: record.is_union, fields, bit_fields })
    }

    fn field(&mut self, name: &str, lowered: &Type, cpp: &str) -> Bindable<Field> {
        let offset = self.numbers(Question::Offset(cpp.into(), name.into()));
        let ty = self.value(lowered, &format!("decltype({cpp}::{name})"));
        let Some(&[offset, ..]) = offset else {
            return Err(format!("the compiler gives no offset for its member `{name}`"));
        };
        Ok(Field { name: name.into(), ty: ty?, offset })
    }

    /// Makes up a name and a type for the anonymous member at `position` in `outer`.
    fn anonymous(
        &mut self,
        record: &Record,
        outer: &str,
        position: usize,
        cpp: &str,
    ) -> Bindable<Field> {
        let field_name = format!("anonymous{position}");
        let type_name = format!("{outer}@{field_name}");
        let mut shape = self.record(record, &type_name, cpp)?;
        let Shape::Record { fields, bit_fields, .. } = &mut shape else {
            return Err(UNANSWERED.into());
        };
        let first = fields.iter().map(|field| field.offset).min();
        let Some(offset) = first.filter(|_| bit_fields.is_empty()) else {
            return Err("it has an anonymous member with bit-fields".into());
        };
        for field in fields.iter_mut() {
            field.offset -= offset;
        }
        let layout = Some(self.extent(fields, offset));
        self.types.insert(type_name.clone(), Definition { layout, is_trivial: true, shape });
        Ok(Field { name: field_name, ty: Type::Named(type_name), offset })
    }

    /// C++ cannot name an anonymous type, so it is taken to be as large as its members reach.
    /// `start` is its offset in the outer type.
    fn extent(&self, fields: &[Field], start: u64) -> TypeLayout {
        let mut end = 0;
        let mut align = 1;
        let mut is_packed = false;
        for field in fields {
            let Some(layout) = field.ty.layout(&self.types) else { continue };
            end = end.max(field.offset + layout.size);
            align = align.max(layout.align);
            is_packed |= !(start + field.offset).is_multiple_of(layout.align);
        }
        if is_packed {
            align = 1;
        }
        TypeLayout { size: end.next_multiple_of(align), align }
    }
}
