//! Makes an interface from the lowered C and the compiler's answers, and notes what is still to ask.
//!
//! It is run again after each round of answers, until it has no question left.

use std::collections::{BTreeMap, BTreeSet};

use super::cuda;
use super::facts::{Facts, TypeKind};
use super::lowered::Lowered;
use super::patterns::is_opaque;
use super::question::{Answer, Answers, Question};
use crate::cpp::tokens;
use crate::interface::{Bindable, Definition, Reason, Scalar, Shape, Signature, Type};

pub(super) struct Describer<'a> {
    pub lowered: &'a Lowered,
    answers: &'a Answers,
    /// Whether device code uses the types, so that the code generator's sizes are the true ones.
    is_device: bool,
    /// The preprocessed source.
    pub text: &'a str,
    /// The patterns of the key `opaque`.
    pub opaque: &'a [String],
    pub types: BTreeMap<String, Definition>,
    pub questions: BTreeSet<Question>,
    /// What stops the build, if it is still so once every question has its answer.
    pub faults: Vec<String>,
}

impl<'a> Describer<'a> {
    pub fn new(lowered: &'a Lowered, answers: &'a Answers, is_device: bool) -> Self {
        Self {
            lowered,
            answers,
            is_device,
            text: "",
            opaque: &[],
            types: BTreeMap::new(),
            questions: BTreeSet::new(),
            faults: Vec::new(),
        }
    }

    pub fn ask(&mut self, question: Question) -> Option<&'a Answer> {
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
        Facts::from_numbers(self.numbers(Question::Facts(cpp.into()))?)
    }

    /// `parameters` are the lowered ones, and `spellings` their types in C++.
    pub fn signature(
        &mut self,
        parameters: Option<&[(String, Type)]>,
        spellings: &[String],
    ) -> Bindable<Signature> {
        let parameters = parameters
            .filter(|all| all.len() == spellings.len())
            .ok_or(Reason::UnreadParameters)?;
        // No early return, so that the questions about all parameters go into one round.
        let mut each = Vec::new();
        for ((name, ty), cpp) in parameters.iter().zip(spellings) {
            each.push(self.value(ty, cpp).map(|ty| (name.clone(), ty)));
        }
        let parameters = each.into_iter().collect::<Bindable<_>>()?;
        Ok(Signature { parameters, result: Type::Void })
    }

    /// The true type of something that is lowered to `ty`, and whose type C++ spells `cpp`.
    pub fn value(&mut self, ty: &Type, cpp: &str) -> Bindable<Type> {
        let mut ty = ty.clone();
        let is_plain = tokens::all(cpp).iter().all(|token| cuda::is_plain(token.text));
        let leaf = match ty.leaf() {
            Type::Void => Some(Type::Void),
            // The sign of `char` is the platform's.
            Type::Scalar(scalar) if is_plain && *scalar != Scalar::Char => {
                Some(Type::Scalar(*scalar))
            }
            Type::Scalar(scalar) => self.scalar(*scalar, &format!("gpu_build_leaf<{cpp} >")),
            Type::Named(name) => Some(self.named(name, &format!("gpu_build_leaf<{cpp} >"))),
            other => Some(other.clone()),
        };
        *ty.leaf_mut() = leaf.unwrap_or(Type::Void);
        if let Some(why) = ty.unsettled(&self.types) {
            return Err(why);
        }
        ty.layout(&self.types).map(|_| ty).ok_or(Reason::Unanswered)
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
        let shape = self.shape(name, cpp, facts.as_ref());
        if let Some(layout) = facts.as_ref().and_then(|facts| facts.layout)
            && let Some(stride) = self.stride(cpp).filter(|stride| *stride != layout.size)
        {
            return Definition::unsettled(Reason::TwoSizes {
                front_end: layout.size,
                code_generator: stride,
            });
        }
        match facts {
            Some(Facts { layout: None, .. }) => cuda::incomplete(),
            Some(Facts { layout, is_trivial, .. }) => {
                Definition { layout, is_trivial, shape: shape.unwrap_or_else(Shape::Opaque) }
            }
            None => Definition { shape: Shape::Opaque(Reason::Unanswered), ..cuda::incomplete() },
        }
    }

    fn shape(&mut self, name: &str, cpp: &str, facts: Option<&Facts>) -> Bindable<Shape> {
        if is_opaque(self.opaque, name) {
            return Err(Reason::ListedAsOpaque);
        }
        if let Some(record) = self.lowered.records.get(name).cloned().or_else(|| cuda::vector(name))
        {
            return self.record(&record, name, cpp);
        }
        let values = self.lowered.enums.get(name);
        let is_known_enum = values.is_some() || name.starts_with("cuda");
        if is_known_enum
            && let Some(Facts { layout: Some(layout), is_signed, kind: TypeKind::Enum, .. }) = facts
        {
            let size = layout.size as u8;
            let repr = if *is_signed { Scalar::Signed(size) } else { Scalar::Unsigned(size) };
            let values = values.cloned().unwrap_or_else(|| self.cuda_enumerators(name, cpp));
            return enumeration(repr, &values);
        }
        // Asking makes the front end write its definition, if it has one, for the next round.
        self.ask(Question::Name(cpp.into()));
        Err(Reason::NoRustType)
    }

    /// The size that the code generator gives a type, if there is reason to doubt the front end's.
    fn stride(&mut self, cpp: &str) -> Option<u64> {
        if !(self.is_device && self.lowered.has_aligned_typedef) {
            return None;
        }
        self.numbers(Question::Stride(cpp.into()))?.first().copied()
    }
}

fn enumeration(repr: Scalar, lowered: &[(String, Option<i128>)]) -> Bindable<Shape> {
    let mut values = Vec::new();
    for (name, value) in lowered {
        let value = value.ok_or(Reason::UnreadValues)?;
        values.push((name.clone(), repr.value(value as u64)));
    }
    Ok(Shape::Enum { repr, values })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_struct_is_described_once_all_its_questions_have_answers() {
        let mut lowered = Lowered::default();
        lowered.read("struct S { char a; long b; };", &BTreeSet::new());
        let ty = Type::Named("S".into());
        let mut answers = Answers::new();
        let mut describer = Describer::new(&lowered, &answers, true);
        assert_eq!(describer.value(&ty, "S"), Err(Reason::Unanswered));

        for question in describer.questions {
            let numbers = match &question {
                Question::Offset(_, field) => vec![if field == "a" { 0 } else { 4 }],
                Question::Facts(cpp) if cpp.contains("::a") => vec![1, 1, 2, 1, 1],
                // As on Windows, where the lowered `long` misleads.
                Question::Facts(cpp) if cpp.contains("::b") => vec![4, 4, 2, 1, 1],
                _ => vec![8, 4, 0, 0, 1],
            };
            answers.insert(question, Answer::Numbers(numbers));
        }
        let mut describer = Describer::new(&lowered, &answers, true);
        assert_eq!(describer.value(&ty, "S"), Ok(ty));
        assert!(describer.questions.is_empty());
        assert_eq!(
            describer.types["S"].to_string(),
            "size 8, alignment 4, { a: i8 at 0, b: i32 at 4 }"
        );
    }
}
