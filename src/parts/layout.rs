//! Lays out a file's parts, by what the compiler says that each kernel reaches.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::bare::Bare;
use super::bodies::{self, Body, Space};
use super::code::{Code, Symbol, SymbolId};
use super::instances::Naming;
use super::partition::{self, Role, WeighedKernel};
use super::places::{self, BodyId, Definition};
use super::refusal::Refusal;
use super::skeleton::{self, Needed};
use super::{attributes, exports, weight};
use crate::cpp::items::{self, Item};
use crate::cpp::stub::{Kernel, Stub, Variable};
use crate::sys::digest::Digest;

/// How to make each part from the skeleton. Neither changes with an edit that no kernel reaches.
#[derive(Debug, Serialize, Deserialize)]
pub(super) struct Layout {
    /// The bodies that some part needs, in the order of the skeleton.
    pub bodies: Vec<Needed>,
    pub parts: Vec<Part>,
    /// Whether a kernel may have an attribute that lowered code does not show.
    pub has_hidden_attributes: bool,
}

#[derive(Debug, Serialize, Deserialize)]
pub(super) struct Part {
    /// Those that it needs, by their places in `Layout::bodies`, in order.
    pub bodies: Vec<usize>,
    /// What follows its text (see `instances.rs`).
    pub instances: String,
    /// Set if only host code can instantiate some of its kernels: text that names the functions to
    /// start from. It then has the body of each host function that it needs.
    pub host_code: Option<String>,
    /// Whether it has even the variables that it does not use. One part has, so that they keep their order.
    pub has_all_variables: bool,
    /// The values of `__LINE__` in its code that may run.
    pub lines: Vec<u32>,
    /// Roughly the milliseconds that its kernels take.
    pub weight: u64,
}

/// A file as the source and the compiler each have it.
struct Reader<'r, 'a> {
    code: &'r Code<'r, 'a>,
    bodies: &'r [Body<'r>],
    definitions: Vec<Definition>,
    weights: Vec<u64>,
    naming: Naming<'r>,
}

/// A kernel, with its place in the lowered code.
type LoweredKernel<'r> = (&'r Kernel, SymbolId);

/// The skeleton, which is `bare` without the bodies that no kernel reaches, and the layout.
/// `families` are the templates that the manifest instantiates.
pub(super) fn of_file(
    bare: &Bare<'_>,
    code: &Code<'_, '_>,
    stub: &Stub,
    families: &[String],
) -> Result<(String, Layout), Refusal> {
    let tokens = bare.own_tokens();
    let items = items::all(&tokens);
    if items.iter().any(must_keep_its_symbol) {
        return Err(Refusal::UsedFunction);
    }
    let mut bodies = bodies::all(&bare.text, &tokens, &items);
    let reader = Reader {
        code,
        bodies: &bodies,
        definitions: places::definitions(code, bare, &bodies),
        weights: weight::of_symbols(code),
        naming: Naming::new(stub),
    };
    let mut parts = reader.parts(stub, families)?;
    // Any part may have a variable that it does not use, and that holds a function's address.
    for id in reader.bodies_reached(reader.variables()) {
        bodies[id].can_blank = false;
    }
    let instantiations = skeleton::instantiations(&tokens, &items);
    let mut kernels = items.iter().filter(|item| item.is_kernel()).chain(instantiations.clone());
    let has_hidden_attributes = kernels.any(|kernel| attributes::has_hidden(&tokens, kernel));
    let removed = instantiations.iter().map(|item| skeleton::bytes_of(item, &tokens)).collect();
    let mut needed = BTreeSet::from_iter(parts.iter().flat_map(|part| &part.bodies).copied());
    if parts.iter().any(|part| part.host_code.is_some()) {
        needed.extend((0..bodies.len()).filter(|&id| bodies[id].space == Space::Host));
    }
    let needed = Vec::from_iter(needed);
    let (skeleton, bodies) = skeleton::write(bare, &bodies, removed, &needed);
    for id in parts.iter_mut().flat_map(|part| &mut part.bodies) {
        *id = needed.partition_point(|other| other < id);
    }
    Ok((skeleton, Layout { bodies, parts, has_hidden_attributes }))
}

/// Merging renames each part's device functions.
fn must_keep_its_symbol(item: &Item<'_>) -> bool {
    item.has_attribute("used") && item.is_device() && item.body.is_some()
}

impl<'r> Reader<'r, '_> {
    /// The parts, with their bodies' places among all bodies.
    fn parts(&self, stub: &'r Stub, families: &[String]) -> Result<Vec<Part>, Refusal> {
        let mut kernels = Vec::new();
        for kernel in &stub.kernels {
            let lacking = || Refusal::KernelNotLowered(kernel.symbol.clone());
            kernels.push((kernel, self.code.id(&kernel.symbol).ok_or_else(lacking)?));
        }
        let ids = Vec::from_iter(kernels.iter().map(|&(_, id)| id));
        // A kernel that was not recognised is in every part.
        let is_unknown = |id: &SymbolId| matches!(self.definitions[*id], Definition::Unknown);
        let common = self.bodies_reached(ids.iter().copied().filter(is_unknown));
        let functions =
            exports::roots(self.code, [ids.clone(), self.variables()].concat(), &self.weights);

        let (with_host_code, free) = self.tied_to_host_code(kernels);
        let roles = roles(self.code, &free, families);
        let mut weighed =
            Vec::from_iter(free.iter().zip(roles).map(|(&(_, id), role)| self.weigh(id, role)));
        weighed.extend(functions.iter().map(|&id| self.weigh(id, Role::Plain)));
        let mut parts = Vec::new();
        if !with_host_code.is_empty() {
            let kernels = Vec::from_iter(with_host_code.iter().map(|&(kernel, _)| kernel));
            let host_code = Some(self.naming.functions_with_lambdas(&kernels));
            parts.push(Part { host_code, ..self.part(&with_host_code, &[], &common) });
        }
        for members in partition::partition(&weighed) {
            let (own, others) = members.split_at(members.partition_point(|&at| at < free.len()));
            let own = Vec::from_iter(own.iter().map(|&at| free[at]));
            let others = Vec::from_iter(others.iter().map(|&at| functions[at - free.len()]));
            parts.push(self.part(&own, &others, &common));
        }
        if parts.is_empty()
            || self.variables_need_a_part(stub, parts.len(), [ids, functions].concat())
        {
            parts.insert(0, self.part(&[], &[], &common));
        }
        self.add_variables(&mut parts[0], stub);
        Ok(parts)
    }

    /// With such a part, a new variable compiles no kernel. `roots` are those of the `count` others.
    fn variables_need_a_part(&self, stub: &Stub, count: usize, roots: Vec<SymbolId>) -> bool {
        if count > 1 {
            return !stub.variables.is_empty();
        }
        let used = BTreeSet::from_iter(self.code.reach(roots));
        let is_used =
            |one: &Variable| self.code.id(&one.symbol).is_some_and(|id| used.contains(&id));
        let is_dynamic =
            |one: &Symbol<'_, '_>| one.has_specifier("__shared__") && one.has_specifier("extern");
        // Merging may refuse several arrays in dynamic shared memory, and one part needs no merging.
        !stub.variables.iter().all(is_used) && self.code.select(is_dynamic).len() < 2
    }

    fn variables(&self) -> Vec<SymbolId> {
        self.code.select(|symbol| !symbol.is_function())
    }

    fn add_variables(&self, part: &mut Part, stub: &Stub) {
        part.has_all_variables = true;
        let mut bodies = self.bodies_reached(self.variables());
        bodies.extend(&part.bodies);
        part.bodies = Vec::from_iter(bodies);
        part.lines.extend(self.lines_reached(self.variables()));
        // Perhaps only host code uses them.
        let instances = stub.variables.iter().filter(|variable| variable.name.contains('<'));
        part.instances += &self.naming.variables(&Vec::from_iter(instances));
    }

    /// The kernels that need the host code, and the others. Only host code can instantiate a
    /// template with a lambda. It then also instantiates that template's other instances, and
    /// those of libraries, since their bodies are never blanked.
    fn tied_to_host_code(
        &self,
        kernels: Vec<LoweredKernel<'r>>,
    ) -> (Vec<LoweredKernel<'r>>, Vec<LoweredKernel<'r>>) {
        let unnamed = kernels.iter().filter(|(kernel, _)| !self.naming.can_name(kernel));
        let unnamed = Vec::from_iter(unnamed.map(|&(_, id)| id));
        if unnamed.is_empty() {
            return (Vec::new(), kernels);
        }
        let templates =
            BTreeSet::from_iter(unnamed.iter().flat_map(|&id| self.definitions[id].bodies()));
        kernels.into_iter().partition(|&(_, id)| {
            let own = self.definitions[id].bodies();
            own.is_empty() || own.iter().any(|body| templates.contains(body))
        })
    }

    fn weigh(&self, id: SymbolId, role: Role) -> WeighedKernel {
        let own = self.definitions[id].bodies();
        let helpers = self.bodies_reached([id]).into_iter().filter(|body| !own.contains(body));
        let names = BTreeSet::from_iter(helpers.filter_map(|body| self.bodies[body].name));
        WeighedKernel::new(
            Digest::of_all(names),
            self.code.symbols[id].name,
            self.weights[id],
            role,
        )
    }

    /// The part for `kernels` and exported `functions`, which `also` has some bodies that they may
    /// not reach.
    fn part(
        &self,
        kernels: &[LoweredKernel<'_>],
        functions: &[SymbolId],
        also: &BTreeSet<BodyId>,
    ) -> Part {
        let ids = kernels.iter().map(|&(_, id)| id).chain(functions.iter().copied());
        let reached = self.bodies_reached(ids.clone());
        // A plain kernel of the user's is compiled because its body is there.
        let must_be_named = |&&(kernel, id): &&LoweredKernel<'_>| {
            let is_instance = template_of(kernel).is_some();
            let is_from_library = matches!(self.definitions[id], Definition::Elsewhere);
            (is_instance || is_from_library) && self.naming.can_name(kernel)
        };
        let named = Vec::from_iter(kernels.iter().filter(must_be_named).map(|&(kernel, _)| kernel));
        Part {
            bodies: reached.union(also).copied().collect(),
            instances: self.naming.kernels(&named),
            host_code: None,
            has_all_variables: false,
            lines: self.lines_reached(ids.clone()),
            weight: ids.map(|id| self.weights[id]).sum(),
        }
    }

    fn lines_reached(&self, start: impl IntoIterator<Item = SymbolId>) -> Vec<u32> {
        let reached = self.code.reach(start).into_iter();
        let lines = reached.flat_map(|id| &self.code.symbols[id].reading.lines).copied();
        Vec::from_iter(BTreeSet::from_iter(lines))
    }

    fn bodies_reached(&self, start: impl IntoIterator<Item = SymbolId>) -> BTreeSet<BodyId> {
        let reached = self.code.reach(start);
        reached.into_iter().flat_map(|id| self.definitions[id].bodies()).copied().collect()
    }
}

/// The template's name, if the kernel is an instance of one.
fn template_of(kernel: &Kernel) -> Option<&str> {
    Some(kernel.name.split_once('<')?.0.trim_start_matches("::"))
}

fn roles(code: &Code<'_, '_>, kernels: &[LoweredKernel<'_>], families: &[String]) -> Vec<Role> {
    let mut counts: BTreeMap<Option<&str>, usize> = BTreeMap::new();
    for (kernel, _) in kernels {
        *counts.entry(template_of(kernel)).or_default() += 1;
    }
    let role = |template: Option<&str>| match template {
        Some(name) if !families.iter().any(|family| family == name) => Role::Instance,
        Some(_) if counts[&template] <= partition::SMALL_FAMILY => Role::InSmallFamily,
        _ => Role::Plain,
    };
    // Only with `rdc` is an instance weak. The provers' instances take several times what they
    // weigh, so they get the smaller parts of plain kernels.
    let of_kernel = |&(kernel, id): &LoweredKernel<'_>| match role(template_of(kernel)) {
        Role::Instance if exports::is_weak(&code.symbols[id]) => Role::Plain,
        role => role,
    };
    kernels.iter().map(of_kernel).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::cpp::{lowered, tokens};

    const SOURCE: &str = "# 1 \"k.cu\"
        __attribute__((device)) int f(int) { return 1001; }
        __attribute__((device)) int f(float) { return 1002; }
        __attribute__((device)) int f(double) { return 1003; }
        template <class T> __attribute__((global)) void k(T x) { f(x); }
        template __attribute__((global)) void k<int>(int);
        void host() { k<<<1, 1>>>(1004.f); }\n";
    const LOWERED: &str = "
# 1 \"k.cu\"\nint _Z1fi(int a){ return 1001; }
# 2 \"k.cu\"\nint _Z1ff(float a){ return 1002; }
# 4 \"k.cu\"\n__global__ void _Z1kIiE(int x){ _Z1fi(x); BALLAST }
# 4 \"k.cu\"\n__global__ void _Z1kIfE(float x){ _Z1ff(x); BALLAST }\n";

    /// The skeleton, and for each part its bodies and its instances.
    fn laid_out(source: &str, ballast: usize) -> (String, Vec<String>) {
        let lowered = LOWERED.replace("BALLAST", &";".repeat(ballast));
        let tokens = tokens::all(&lowered);
        let declarations = lowered::declarations(&tokens);
        let code = Code::new(&lowered, &declarations);
        let kernel = |(letter, ty): (&str, &str)| Kernel {
            symbol: format!("_Z1kI{letter}E"),
            name: format!("k<{ty}>"),
            parameters: vec![ty.into()],
        };
        let stub =
            Stub { kernels: [("i", "int"), ("f", "float")].map(kernel).into(), ..Stub::default() };
        let (skeleton, layout) = of_file(&Bare::new(source), &code, &stub, &["k".into()]).unwrap();
        let text = |part: &Part| {
            let bodies = part.bodies.iter().map(|&id| &skeleton[layout.bodies[id].range.clone()]);
            String::from_iter(bodies) + &part.instances
        };
        let parts = layout.parts.iter().map(text).collect();
        (skeleton, parts)
    }

    #[test]
    fn an_instance_gets_only_the_overload_that_it_calls() {
        let (_, parts) = laid_out(SOURCE, 50_000);
        assert_eq!(parts.len(), 2);
        for (instance, expected) in [("k<int>", [true, false]), ("k<float>", [false, true])] {
            let part = parts.iter().find(|part| part.contains(instance)).unwrap();
            assert_eq!(["1001", "1002"].map(|body| part.contains(body)), expected, "{part}");
        }
    }

    #[test]
    fn a_light_file_is_one_part_and_shows_only_the_edits_that_a_kernel_reaches() {
        let before = laid_out(SOURCE, 0);
        assert_eq!(before.1.len(), 1);
        assert!(!before.0.contains("k<int>"), "{}", before.0);
        let changes = |number: &str| laid_out(&SOURCE.replace(number, "1 + 1"), 0) != before;
        assert_eq!(["1001", "1002", "1003", "1004"].map(changes), [true, true, false, false]);
    }
}
