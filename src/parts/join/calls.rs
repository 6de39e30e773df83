//! Joins the tables that say who calls whom, and with which parameters.
//!
//! nvlink works out each kernel's registers, stack and shared memory from them.

use object::pod::slice_from_all_bytes;
use object::{LittleEndian as LE, U32};

use super::sections::{CALL_GRAPH, PartCubin, Section};
use super::symbols::SymbolTable;

/// The call graph has four lists. Each starts with an entry of 0 and one of these markers.
const LISTS: [(i32, Second); 4] = [
    // A function, and one that it calls.
    (-1, Second::Symbol),
    // A function whose address is taken, and its type.
    (-2, Second::Prototype),
    // A function, and a type of function that it calls through a pointer.
    (-3, Second::Prototype),
    // A function, and one whose address it takes.
    (-4, Second::Symbol),
];

/// What follows the symbol that an entry starts with.
#[derive(Clone, Copy)]
enum Second {
    Symbol,
    /// The place of a text in `.strtab`.
    Prototype,
}

type Entry = [u32; 2];

/// Fills `joined`, which is one of the two tables, from the parts' sections of its name.
pub(super) fn fill(
    joined: &mut Section<'_>,
    parts: &[PartCubin<'_>],
    table: &mut SymbolTable,
) -> Option<()> {
    let is_graph = joined.class.base == CALL_GRAPH;
    let mut lists: [Vec<Entry>; LISTS.len()] = Default::default();
    for (index, part) in parts.iter().enumerate() {
        let Some(data) = part.data_of(&joined.name) else { continue };
        let mut list = (!is_graph).then_some((0, Second::Prototype));
        for entry in slice_from_all_bytes::<[U32<LE>; 2]>(data).ok()? {
            let [first, second] = entry.map(|word| word.get(LE));
            if is_graph && first == 0 {
                let at = LISTS.iter().position(|(marker, _)| *marker as u32 == second)?;
                list = Some((at, LISTS[at].1));
                continue;
            }
            // Without `rdc`, a function's address might differ from part to part.
            let (at, kind) = list.filter(|(at, _)| *at == 0 || part.is_relocatable())?;
            let second = match kind {
                Second::Symbol => *table.new_numbers[index].get(&second)?,
                Second::Prototype => table.prototype(part.string_at(second)?),
            };
            lists[at].push([*table.new_numbers[index].get(&first)?, second]);
        }
    }

    for ((marker, _), mut list) in LISTS.into_iter().zip(lists) {
        // Several parts may declare one function, or take its address.
        list.sort();
        list.dedup();
        if is_graph {
            list.insert(0, [0, marker as u32]);
        } else if list.windows(2).any(|pair| pair[0][0] == pair[1][0]) {
            return None;
        }
        joined.data.extend(list.as_flattened().iter().flat_map(|word| word.to_le_bytes()));
    }
    Some(())
}
