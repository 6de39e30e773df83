//! Joins `.nv.compat`, whose attributes tell the driver which other GPUs can run the code.

use super::sections::HAS_OWN_SIZE;

/// The bytes of an attribute's format, its kind, and its value or the size of that.
const HEADER: usize = 4;

/// Says which instructions the code has.
const ISA_CLASS: u8 = 2;
/// Has a bit for each quick way in which the driver may adapt the code.
const FAST_PATHS: u8 = 0x0b;

/// Makes `joined` stand for `other` too, as ptxas does for the kernels of a whole module: the class
/// of instructions is the higher one, and a fast path stays only if both have it. `None` if they
/// differ in anything else.
pub(super) fn add(mut joined: &mut [u8], mut other: &[u8]) -> Option<()> {
    while !other.is_empty() {
        let length = length_of_first(other)?;
        let own = joined.split_off_mut(..length)?;
        let other = other.split_off(..length)?;
        match (own, other) {
            ([2, ISA_CLASS, own @ (1 | 2), 0], [2, ISA_CLASS, other @ (1 | 2), 0]) => {
                *own = (*own).max(*other);
            }
            (
                [HAS_OWN_SIZE, FAST_PATHS, 8, 0, own @ ..],
                [HAS_OWN_SIZE, FAST_PATHS, 8, 0, other @ ..],
            ) => {
                for (own, other) in own.iter_mut().zip(other) {
                    *own &= other;
                }
            }
            (own, other) if own == other => {}
            _ => return None,
        }
    }
    joined.is_empty().then_some(())
}

fn length_of_first(attributes: &[u8]) -> Option<usize> {
    let [format, _, low, high] = *attributes.first_chunk::<HEADER>()?;
    let value = if format == HAS_OWN_SIZE { u16::from_le_bytes([low, high]) } else { 0 };
    Some(HEADER + usize::from(value))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn section(class: u8, fast_paths: u8) -> Vec<u8> {
        vec![
            2, 9, 0, 0, 2, ISA_CLASS, class, 0, 4, FAST_PATHS, 8, 0, fast_paths, 0, 0, 0, 0, 0, 0,
            0,
        ]
    }

    fn joined(mut first: Vec<u8>, second: Vec<u8>) -> Option<Vec<u8>> {
        add(&mut first, &second).map(|()| first)
    }

    #[test]
    fn the_result_promises_only_what_holds_for_both() {
        assert_eq!(joined(section(1, 9), section(2, 1)), Some(section(2, 1)));
        assert_eq!(joined(section(2, 1), section(1, 9)), Some(section(2, 1)));
        assert_eq!(joined(section(1, 9), section(1, 9)), Some(section(1, 9)));
    }

    #[test]
    fn any_other_difference_is_refused() {
        assert_eq!(joined(section(1, 9), section(3, 9)), None);
        assert_eq!(joined(vec![2, 9, 0, 0], vec![2, 9, 1, 0]), None);
        assert_eq!(joined(section(1, 9), vec![2, 9, 0, 0]), None);
        assert_eq!(joined(vec![2, 9, 0, 0], section(1, 9)), None);
    }
}
