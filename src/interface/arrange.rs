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

type Types = BTreeMap<String, Definition>;

/// `None` for anything but a record whose fields Rust can lay out.
pub(crate) fn arrange<'a>(definition: &'a Definition, types: &Types) -> Option<Arranged<'a>> {
    let (Shape::Record { is_union, fields, bit_fields }, Some(whole)) =
        (&definition.shape, definition.layout)
    else {
        return None;
    };
    let mut placed = fields
        .iter()
        .map(|field| Some((field, field.ty.layout(types)?)))
        .collect::<Option<Vec<_>>>()?;
    placed.sort_by_key(|(field, _)| field.offset);
    let is_natural = |(field, layout): &(&Field, TypeLayout)| {
        layout.align <= whole.align && field.offset % layout.align == 0
    };
    // Rust refuses `repr(align)` on a packed type, and anywhere inside one.
    let can_pack = |(field, layout): &(&Field, TypeLayout)| {
        field.offset % layout.align.min(whole.align) == 0 && !has_align(field, types)
    };
    let reaches_alignment =
        placed.iter().any(|placed| can_pack(placed) && placed.1.align >= whole.align);
    let packs =
        reaches_alignment && placed.iter().any(|placed| !is_natural(placed) && can_pack(placed));

    let (mut slots, mut end, mut align) = (Vec::new(), 0u64, 1);
    for placed @ (field, layout) in &placed {
        let keeps_type = if packs { can_pack(placed) } else { is_natural(placed) };
        let own_align = if keeps_type { layout.align.min(whole.align) } else { 1 };
        if !is_union {
            let gap = field.offset.checked_sub(end)?;
            // Rust does not copy its own padding, where bit-fields may lie.
            let is_implied =
                end.next_multiple_of(own_align) == field.offset && bit_fields.is_empty();
            slots.extend((gap > 0 && !is_implied).then_some(Slot::Gap(gap)));
        }
        slots.push(if keeps_type { Slot::Field(field) } else { Slot::Bytes(field, layout.size) });
        (end, align) = (end.max(field.offset + layout.size), align.max(own_align));
    }
    let tail = whole.size.checked_sub(end)?;
    if end.next_multiple_of(whole.align) != whole.size || (tail > 0 && !bit_fields.is_empty()) {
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
fn has_align(field: &Field, types: &Types) -> bool {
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
pub(crate) fn passes_as_c(ty: &Type, types: &Types) -> bool {
    let is_large = ty.layout(types).is_some_and(|layout| layout.size > 16);
    let is_exact = |definition: &Definition| match arrange(definition, types) {
        Some(arranged) => arranged.slots.iter().all(|slot| matches!(slot, Slot::Field(_))),
        None => matches!(definition.shape, Shape::Enum { .. }),
    };
    let mut held = super::held_by(ty.held(), types).into_iter().map(|name| &types[name]);
    held.all(|definition| definition.is_trivial && (is_large || is_exact(definition)))
}
