//! Finds the Rust `repr` and fields that give a record the layout that the compiler reported.

use std::collections::BTreeMap;

use super::{Definition, Field, Shape, Type, TypeLayout};

/// A record as Rust will have it.
pub(crate) struct Arranged<'a> {
    pub is_union: bool,
    pub packed: Option<u64>,
    pub aligned: Option<u64>,
    pub slots: Vec<Slot<'a>>,
}

pub(crate) enum Slot<'a> {
    Field(&'a Field),
    /// A field that Rust cannot put there with its own type, and its size.
    Bytes(&'a Field, u64),
    /// This many bytes of padding or bit-fields.
    Gap(u64),
}

type Definitions = BTreeMap<String, Definition>;

/// A field, with the layout of its own type.
struct Placed<'a> {
    field: &'a Field,
    layout: TypeLayout,
}

impl Placed<'_> {
    /// Whether plain `repr(C)` can put it at its offset in a record aligned to `whole`.
    fn is_natural(&self, whole: u64) -> bool {
        self.layout.align <= whole && self.field.offset.is_multiple_of(self.layout.align)
    }

    /// The same for `repr(packed(whole))`. Rust refuses `repr(align)` anywhere inside such a type.
    fn can_pack(&self, whole: u64, types: &Definitions) -> bool {
        self.field.offset.is_multiple_of(self.layout.align.min(whole))
            && !has_align(self.field, types)
    }
}

/// Whether packing lets some field keep its type. A packed type cannot have `repr(align)`, so one
/// of its fields must give it its alignment.
fn should_pack(fields: &[Placed<'_>], whole: u64, types: &Definitions) -> bool {
    let packable = || fields.iter().filter(|placed| placed.can_pack(whole, types));
    packable().any(|placed| placed.layout.align >= whole)
        && packable().any(|placed| !placed.is_natural(whole))
}

/// `None` for anything but a record whose fields Rust can lay out.
pub(crate) fn arrange<'a>(definition: &'a Definition, types: &Definitions) -> Option<Arranged<'a>> {
    let Shape::Record { is_union, fields, bit_fields } = &definition.shape else { return None };
    let whole = definition.layout?;
    let mut in_order = Vec::new();
    for field in fields {
        in_order.push(Placed { field, layout: field.ty.layout(types)? });
    }
    in_order.sort_by_key(|placed| placed.field.offset);
    let packs = should_pack(&in_order, whole.align, types);
    // Rust does not copy its own padding, so where bit-fields may lie every gap is spelled out.
    let may_imply_gaps = bit_fields.is_empty();

    let mut slots = Vec::new();
    let mut end: u64 = 0;
    let mut align = 1;
    for placed in &in_order {
        let Placed { field, layout } = *placed;
        let keeps_type = if packs {
            placed.can_pack(whole.align, types)
        } else {
            placed.is_natural(whole.align)
        };
        let own_align = if keeps_type { layout.align.min(whole.align) } else { 1 };
        if !is_union {
            let gap = field.offset.checked_sub(end)?;
            let is_implied = may_imply_gaps && end.next_multiple_of(own_align) == field.offset;
            if gap > 0 && !is_implied {
                slots.push(Slot::Gap(gap));
            }
        }
        slots.push(if keeps_type { Slot::Field(field) } else { Slot::Bytes(field, layout.size) });
        end = end.max(field.offset + layout.size);
        align = align.max(own_align);
    }
    let tail = whole.size.checked_sub(end)?;
    if end.next_multiple_of(whole.align) != whole.size || (tail > 0 && !may_imply_gaps) {
        slots.push(Slot::Gap(if *is_union { whole.size } else { tail }));
    }
    Some(Arranged {
        is_union: *is_union,
        packed: packs.then_some(whole.align),
        aligned: (align < whole.align).then_some(whole.align),
        slots,
    })
}

/// Whether the field's Rust type has `repr(align)` anywhere in it.
fn has_align(field: &Field, types: &Definitions) -> bool {
    let Some(definition) = field.ty.held().and_then(|name| types.get(name)) else { return false };
    match arrange(definition, types) {
        Some(arranged) => {
            arranged.aligned.is_some()
                || arranged
                    .slots
                    .iter()
                    .any(|slot| matches!(slot, Slot::Field(inner) if has_align(inner, types)))
        }
        None => {
            !matches!(definition.shape, Shape::Enum { .. })
                && definition.layout.is_some_and(|layout| layout.align > 1)
        }
    }
}

/// Whether Rust passes a value of `ty` to a host function just as C++ takes it. Small values go in
/// registers, chosen by the types of their fields, so none may be stood in for.
pub(crate) fn passes_as_c(ty: &Type, types: &Definitions) -> bool {
    let is_large = ty.layout(types).is_some_and(|layout| layout.size > 16);
    let is_exact = |definition: &Definition| match arrange(definition, types) {
        Some(arranged) => arranged.slots.iter().all(|slot| matches!(slot, Slot::Field(_))),
        None => matches!(definition.shape, Shape::Enum { .. }),
    };
    let mut held = super::held_by(ty.held(), types).into_iter().map(|name| &types[name]);
    held.all(|definition| definition.is_trivial && (is_large || is_exact(definition)))
}
