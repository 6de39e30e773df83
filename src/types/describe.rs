//! Makes an interface from the lowered C and the compiler's answers, and notes what is still to ask.
//!
//! It is run again after each round of answers, until it has no question left.

use std::collections::{BTreeMap, BTreeSet};

use super::cuda;
use super::lowered::{Lowered, Member, Record};
use super::question::{Answer, Question};
use crate::cpp::tokens;
use crate::interface::{Bindable, Definition, Field, Scalar, Shape, Signature, Type, TypeLayout};

const UNANSWERED: &str =
    "the compiler cannot be asked about one of its types, such as a lambda's or a local one";

pub(super) struct Describer<'a> {
    pub lowered: &'a Lowered,
    answers: &'a BTreeMap<Question, Answer>,
    /// Whether device code uses the types, so that the code generator has the last word.
    is_device: bool,
    pub types: BTreeMap<String, Definition>,
    pub questions: BTreeSet<Question>,
}

pub(super) struct Facts {
    pub layout: Option<TypeLayout>,
    pub kind: TypeKind,
    pub is_signed: bool,
    pub is_trivial: bool,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum TypeKind {
    Other,
    Enum,
    Integer,
    Bool,
    Float,
}

impl Facts {
    /// The number that the type is, or that an enum is stored as. `lowered` is the front end's
    /// word for it, which tells `char` and `size_t` from other integers.
    pub fn scalar(&self, lowered: &Type) -> Option<Scalar> {
        let size = u8::try_from(self.layout?.size).ok()?;
        let integer = if self.is_signed { Scalar::Signed(size) } else { Scalar::Unsigned(size) };
        let same_size = match lowered {
            Type::Scalar(scalar) if scalar.size() == u64::from(size) => Some(*scalar),
            _ => None,
        };
        match (self.kind, same_size) {
            (TypeKind::Bool, _) => Some(Scalar::Bool),
            (TypeKind::Float, _) => matches!(size, 4 | 8).then_some(Scalar::Float(size)),
            (TypeKind::Integer, Some(Scalar::Char | Scalar::Usize | Scalar::Isize)) => same_size,
            (TypeKind::Integer | TypeKind::Enum, _) => Some(integer),
            // A pointer to a member is lowered to an integer.
            (TypeKind::Other, _) => same_size,
        }
    }
}

impl<'a> Describer<'a> {
    pub fn new(
        lowered: &'a Lowered,
        answers: &'a BTreeMap<Question, Answer>,
        is_device: bool,
    ) -> Self {
        Self { lowered, answers, is_device, types: BTreeMap::new(), questions: BTreeSet::new() }
    }

    fn ask(&mut self, question: Question) -> Option<&'a Answer> {
        let answer = self.answers.get(&question);
        if answer.is_none() {
            self.questions.insert(question);
        }
        answer
    }

    pub fn numbers(&mut self, question: Question) -> Option<&'a [u64]> {
        if let Answer::Numbers(numbers) = self.ask(question)? { Some(numbers) } else { None }
    }

    pub fn facts(&mut self, cpp: &str) -> Option<Facts> {
        let &[size, align, kind, is_signed, is_trivial] =
            self.numbers(Question::Facts(cpp.into()))?
        else {
            return None;
        };
        let kinds =
            [TypeKind::Other, TypeKind::Enum, TypeKind::Integer, TypeKind::Bool, TypeKind::Float];
        // A typedef may be aligned beyond its size, which no Rust type can be. What holds such a
        // type still gets its offsets and alignment from the compiler.
        let align = align.min(1 << size.trailing_zeros().min(63));
        Some(Facts {
            layout: (align > 0).then_some(TypeLayout { size, align }),
            kind: *kinds.get(kind as usize)?,
            is_signed: is_signed > 0,
            is_trivial: is_trivial > 0,
        })
    }

    /// `parameters` are the lowered ones, and `spellings` their types in C++.
    pub fn signature(
        &mut self,
        parameters: Option<&[(String, Type)]>,
        spellings: &[String],
    ) -> Bindable<Signature> {
        let parameters = parameters
            .filter(|all| all.len() == spellings.len())
            .ok_or("its parameters could not be read")?;
        let each = parameters
            .iter()
            .zip(spellings)
            .map(|((name, ty), cpp)| Ok((name.clone(), self.value(ty, cpp)?)));
        // Every parameter gets to ask its questions before the first that failed is looked at.
        Ok(Signature {
            parameters: Vec::from_iter(each).into_iter().collect::<Bindable<_>>()?,
            result: Type::Void,
        })
    }

    /// The true type of something that is lowered to `ty`, and whose type C++ spells `cpp`.
    pub fn value(&mut self, ty: &Type, cpp: &str) -> Bindable<Type> {
        let mut ty = ty.clone();
        let is_plain = tokens::all(cpp).iter().all(|token| cuda::is_plain(token.text));
        let leaf = match ty.leaf() {
            Type::Void => Some(Type::Void),
            Type::Scalar(scalar) if is_plain => Some(Type::Scalar(*scalar)),
            Type::Scalar(scalar) => self.scalar(*scalar, &format!("gpu_build_leaf<{cpp} >")),
            Type::Named(name) => Some(self.named(name, &format!("gpu_build_leaf<{cpp} >"))),
            other => Some(other.clone()),
        };
        *ty.leaf_mut() = leaf.unwrap_or(Type::Void);
        if let Some(why) = ty.unsettled(&self.types) {
            return Err(why);
        }
        ty.layout(&self.types).map(|_| ty).ok_or(UNANSWERED.into())
    }

    fn scalar(&mut self, lowered: Scalar, cpp: &str) -> Option<Type> {
        let facts = self.facts(cpp)?;
        if facts.kind == TypeKind::Enum
            && let Some(Answer::Name(name)) = self.ask(Question::Name(cpp.into()))
            && self.lowered.enums.contains_key(name)
        {
            return Some(self.named(name, cpp));
        }
        facts.scalar(&Type::Scalar(lowered)).map(Type::Scalar)
    }

    fn named(&mut self, name: &str, cpp: &str) -> Type {
        if !self.types.contains_key(name) {
            // A type may point to itself.
            self.types.insert(name.into(), cuda::incomplete());
            let definition = cuda::fixed(name).unwrap_or_else(|| self.define(name, cpp));
            self.types.insert(name.into(), definition);
        }
        Type::Named(name.into())
    }

    fn define(&mut self, name: &str, cpp: &str) -> Definition {
        let facts = self.facts(cpp);
        let record = self.lowered.records.get(name).cloned().or_else(|| cuda::vector(name));
        let shape = match (record, self.lowered.enums.get(name), &facts) {
            (Some(record), ..) => self.record(&record, name, cpp),
            // The front end writes no values for CUDA's own enums, such as `cudaError_t`.
            (
                _,
                values,
                Some(Facts {
                    layout: Some(TypeLayout { size, .. }),
                    is_signed,
                    kind: TypeKind::Enum,
                    ..
                }),
            ) if values.is_some() || name.starts_with("cuda") => {
                let repr = if *is_signed {
                    Scalar::Signed(*size as u8)
                } else {
                    Scalar::Unsigned(*size as u8)
                };
                let values = values
                    .into_iter()
                    .flatten()
                    .map(|(name, value)| Some((name.clone(), repr.value((*value)? as u64))));
                values
                    .collect::<Option<_>>()
                    .map(|values| Shape::Enum { repr, values })
                    .ok_or("its values could not be read".into())
            }
            _ => {
                self.ask(Question::Name(cpp.into()));
                Err("Rust has no such type".into())
            }
        };
        if let Some(layout) = facts.as_ref().and_then(|facts| facts.layout)
            && let Some(stride) = self.stride(cpp).filter(|stride| *stride != layout.size)
        {
            return Definition::unsettled(format!(
                "nvcc's front end gives it {} bytes and its code generator {stride}, as happens \
                 when a typedef lowers a member's alignment",
                layout.size
            ));
        }
        match facts {
            Some(Facts { layout: None, .. }) => cuda::incomplete(),
            Some(Facts { layout, is_trivial, .. }) => {
                Definition { layout, is_trivial, shape: shape.unwrap_or_else(Shape::Opaque) }
            }
            None => Definition { shape: Shape::Opaque(UNANSWERED.into()), ..cuda::incomplete() },
        }
    }

    /// The size that the code generator gives a type, if there is reason to doubt the front end's.
    fn stride(&mut self, cpp: &str) -> Option<u64> {
        if !(self.is_device && self.lowered.has_aligned_typedef) {
            return None;
        }
        self.numbers(Question::Stride(cpp.into()))?.first().copied()
    }

    /// Members of bases and of anonymous structs are all asked about as members of `cpp`.
    fn record(&mut self, record: &Record, name: &str, cpp: &str) -> Bindable<Shape> {
        let (mut fields, mut bit_fields, mut next) =
            (Vec::new(), Vec::new(), Vec::from_iter(record.members.iter().rev()));
        while let Some(member) = next.pop() {
            match member {
                Member::Bits(text) => bit_fields.push(text.clone()),
                Member::Field(field, _)
                    if field.starts_with("__vptr") || field.starts_with("__v_") =>
                {
                    return Err("it has virtual functions or bases".into());
                }
                Member::Field(field, Type::Named(base)) if field.starts_with("__b_") => {
                    next.extend(
                        self.lowered
                            .records
                            .get(base)
                            .ok_or("its base could not be read")?
                            .members
                            .iter()
                            .rev(),
                    );
                }
                Member::Field(field, ty) => {
                    let offset = self
                        .numbers(Question::Offset(cpp.into(), field.clone()))
                        .and_then(|numbers| numbers.first());
                    let ty = self.value(ty, &format!("decltype({cpp}::{field})"));
                    fields.push(
                        offset
                            .ok_or_else(|| {
                                format!("the compiler gives no offset for its member `{field}`")
                            })
                            .and_then(|&offset| Ok(Field { name: field.clone(), ty: ty?, offset })),
                    );
                }
                Member::Anonymous(inner) => {
                    fields.push(self.anonymous(inner, name, fields.len(), cpp))
                }
            }
        }
        let fields = fields.into_iter().collect::<Bindable<Vec<_>>>()?;
        match BTreeSet::from_iter(fields.iter().map(|field| &field.name)).len() == fields.len() {
            true => Ok(Shape::Record { is_union: record.is_union, fields, bit_fields }),
            false => Err("a member hides one of its base".into()),
        }
    }

    /// C++ cannot name such a type, so it is taken to be as large as its members reach.
    fn anonymous(
        &mut self,
        record: &Record,
        outer: &str,
        position: usize,
        cpp: &str,
    ) -> Bindable<Field> {
        let (field, name) =
            (format!("anonymous{position}"), format!("{outer}@anonymous{position}"));
        let mut shape = self.record(record, &name, cpp)?;
        let Shape::Record { fields, bit_fields, .. } = &mut shape else {
            return Err(UNANSWERED.into());
        };
        let offset = fields
            .iter()
            .map(|field| field.offset)
            .min()
            .filter(|_| bit_fields.is_empty())
            .ok_or("it has an anonymous member with bit-fields")?;
        fields.iter_mut().for_each(|field| field.offset -= offset);
        let placed = Vec::from_iter(
            fields.iter().filter_map(|field| Some((field.offset, field.ty.layout(&self.types)?))),
        );
        let align = placed
            .iter()
            .map(|(_, layout)| layout.align)
            .max()
            .filter(|_| placed.iter().all(|(at, layout)| (offset + at) % layout.align == 0))
            .unwrap_or(1);
        let size = placed
            .iter()
            .map(|(at, layout)| at + layout.size)
            .max()
            .unwrap_or(0)
            .next_multiple_of(align);
        self.types.insert(
            name.clone(),
            Definition { layout: Some(TypeLayout { size, align }), is_trivial: true, shape },
        );
        Ok(Field { name: field, ty: Type::Named(name), offset })
    }
}
