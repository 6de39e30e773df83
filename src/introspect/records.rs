//! Describes structs and unions: each member's type, and its offset as the compiler gives it.

use std::collections::BTreeSet;

use super::describe::Describer;
use super::lowered::{LoweredRecord, Member};
use super::question::{Answer, Question};
use crate::device::symbol;
use crate::interface::constants::last_part;
use crate::interface::{Bindable, Definition, Field, Reason, Shape, Type, TypeLayout};

/// A member of a record or of one of its bases.
struct Flattened<'r> {
    member: &'r Member,
    /// The mangled name of that base.
    base: Option<&'r str>,
}

impl<'a> Describer<'a> {
    /// Members of bases and of anonymous structs are all asked about as members of `cpp`.
    pub fn record(&mut self, record: &LoweredRecord, name: &str, cpp: &str) -> Bindable<Shape> {
        let members = self.flatten(record)?;
        let mut all_names = Vec::new();
        for one in &members {
            add_names(one.member, &mut all_names);
        }
        let has_namesake = |name: &str| all_names.iter().filter(|one| **one == name).count() > 1;
        // No early return, so that the questions about all fields go into one round.
        let mut fields: Vec<Bindable<Field>> = Vec::new();
        let mut bit_fields = Vec::new();
        for Flattened { member, base } in members {
            match member {
                Member::Bits(text) => bit_fields.push(text.clone()),
                Member::Field(field, ty) => fields.push(match base {
                    Some(base) => self.inherited(base, field, has_namesake(field), ty, cpp),
                    None => self.field(field, field, ty, cpp),
                }),
                Member::Anonymous(inner) => {
                    let mut own = Vec::new();
                    add_names(member, &mut own);
                    if base.is_some() && own.into_iter().any(has_namesake) {
                        return Err(Reason::HiddenMember);
                    }
                    fields.push(self.anonymous(inner, name, fields.len(), cpp))
                }
                Member::Inherited(..) => {}
            }
        }
        let fields = fields.into_iter().collect::<Bindable<Vec<_>>>()?;
        let names = BTreeSet::from_iter(fields.iter().map(|field| &field.name));
        if names.len() < fields.len() {
            return Err(Reason::HiddenMember);
        }
        Ok(Shape::Record { is_union: record.is_union, fields, bit_fields })
    }

    /// Its members in order, with those of its bases in their places.
    fn flatten<'r>(&self, record: &'r LoweredRecord) -> Bindable<Vec<Flattened<'r>>>
    where
        'a: 'r,
    {
        let mut all = Vec::new();
        let mut stack = Vec::from_iter(record.members.iter().rev().map(|member| (member, None)));
        while let Some((member, base)) = stack.pop() {
            match member {
                Member::Inherited(base, inner) => stack.push((inner, Some(base.as_str()))),
                Member::Field(name, _)
                    if name.starts_with("__vptr") || name.starts_with("__v_") =>
                {
                    return Err(Reason::Virtual);
                }
                Member::Field(name, Type::Named(ty)) if name.starts_with("__b_") => {
                    let inner = self.lowered.records.get(ty).ok_or(Reason::UnreadBase)?;
                    let base = name.strip_prefix("__b_");
                    stack.extend(inner.members.iter().rev().map(|member| (member, base)));
                }
                _ => all.push(Flattened { member, base }),
            }
        }
        Ok(all)
    }

    /// A field of a base, which a method or another field of the derived class may hide.
    fn inherited(
        &mut self,
        base: &str,
        name: &str,
        has_namesake: bool,
        lowered: &Type,
        cpp: &str,
    ) -> Bindable<Field> {
        let path = symbol::path(&format!("_Z{base}"));
        let class = last_part(&path);
        let qualified = format!("{class}::{name}");
        if has_namesake {
            return self.field(&format!("{class}_{name}"), &qualified, lowered, cpp);
        }
        // clang's `offsetof` takes no qualified name, so the plain one is tried first.
        match self.ask(Question::Offset(cpp.into(), name.into())) {
            Some(Answer::Refused) => self.field(name, &qualified, lowered, cpp),
            _ => self.field(name, name, lowered, cpp),
        }
    }

    /// `member` is how C++ names the field inside `cpp`.
    fn field(&mut self, name: &str, member: &str, lowered: &Type, cpp: &str) -> Bindable<Field> {
        let offset = self.numbers(Question::Offset(cpp.into(), member.into()));
        let ty = self.value(lowered, &format!("decltype({cpp}::{member})"));
        let Some(&[offset, ..]) = offset else {
            return Err(Reason::NoOffset { member: name.into() });
        };
        Ok(Field { name: name.into(), ty: ty?, offset })
    }

    /// Makes up a name and a type for the anonymous member at `position` in `outer`.
    fn anonymous(
        &mut self,
        record: &LoweredRecord,
        outer: &str,
        position: usize,
        cpp: &str,
    ) -> Bindable<Field> {
        let field_name = format!("anonymous{position}");
        let type_name = format!("{outer}@{field_name}");
        let mut shape = self.record(record, &type_name, cpp)?;
        let Shape::Record { fields, bit_fields, .. } = &mut shape else {
            return Err(Reason::Unanswered);
        };
        let first = fields.iter().map(|field| field.offset).min();
        let Some(offset) = first.filter(|_| bit_fields.is_empty()) else {
            return Err(Reason::AnonymousBitFields);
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

/// The names that `member` brings into its class.
fn add_names<'r>(member: &'r Member, names: &mut Vec<&'r str>) {
    match member {
        Member::Field(name, _) => names.push(name),
        Member::Anonymous(inner) => inner.members.iter().for_each(|one| add_names(one, names)),
        Member::Bits(_) | Member::Inherited(..) => {}
    }
}
