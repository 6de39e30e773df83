//! The sets of Cargo features under which a package's build script is run.

use std::collections::{BTreeMap, BTreeSet};

use cargo_metadata::{DependencyKind, Package};

use crate::error::{Error, Result};
use crate::sys::text::join;

pub(super) const LIGHT: &str = "gpu-build-prebuilt";
const FULL: &str = "gpu-build";
/// Each doubles the number of variants.
const MAX_VARIED: usize = 4;

pub(super) type Names = BTreeSet<String>;

/// One run of the build script.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct FeatureSet {
    pub on: Names,
    /// A group that needs one of these is left to another run. Any other is built.
    pub off: Names,
}

/// A package's features, and which of them turn our two packages on.
pub(super) struct FeatureGraph {
    features: BTreeMap<String, Vec<String>>,
    /// By package, the names of those among the build dependencies, and whether each is optional.
    dependencies: BTreeMap<String, (String, bool)>,
}

impl FeatureGraph {
    pub fn of(package: &Package) -> Self {
        let for_script = package.dependencies.iter().filter(|it| it.kind == DependencyKind::Build);
        let dependencies = for_script.map(|dependency| {
            let name = dependency.rename.as_ref().unwrap_or(&dependency.name);
            (dependency.name.clone(), (name.clone(), dependency.optional))
        });
        Self { features: package.features.clone(), dependencies: dependencies.collect() }
    }

    pub fn has_light_package(&self) -> bool {
        self.dependencies.contains_key(LIGHT)
    }

    /// The first run: with the first of the `named` lists, or else with all features.
    pub fn first(&self, named: &[String]) -> FeatureSet {
        match named.first() {
            Some(list) => self.named(list),
            None => self.all_but(&Names::new()),
        }
    }

    /// Those of `varied` that can be off while the script calls gpu-build.
    pub fn optional(&self, varied: &Names) -> Names {
        let can_be_off = |name: &&String| self.can_run(&self.all_but(&[name.to_string()].into()));
        varied.iter().filter(|name| *name != "from-source").filter(can_be_off).cloned().collect()
    }

    /// The runs after the first. `varied` are the optional features that may change the settings.
    pub fn further(&self, named: &[String], varied: &Names) -> Result<Vec<FeatureSet>> {
        let mut sets = vec![self.first(named)];
        if !named.is_empty() {
            sets.extend(named[1..].iter().map(|list| self.named(list)));
            let on = self.named("").on;
            sets.push(FeatureSet { off: varied - &on, on });
        } else if varied.len() > MAX_VARIED {
            return Err(Error::config(format!(
                "{} features may change the settings ({}), and `prebuild` tries all sets of at most \
                 {MAX_VARIED}",
                varied.len(),
                join(varied, ", ")
            ))
            .help("name each set that is to be served, as in `--features a,b --features c`"));
        } else {
            for bits in 1..1 << varied.len() {
                let off = varied.iter().enumerate().filter(|(at, _)| bits >> at & 1 == 1);
                sets.push(self.all_but(&off.map(|(_, name)| name.clone()).collect()));
            }
        }
        let mut seen = BTreeSet::new();
        sets.retain(|set| seen.insert(&set.on & varied) && self.can_run(set));
        Ok(sets.into_iter().skip(1).collect())
    }

    /// The default features, as a user of gpu-build-prebuilt has them.
    pub fn for_light_package(&self) -> Names {
        let mut on = self.with_dependency(self.closure(["default"]), LIGHT);
        if self.dependencies.get(FULL).is_some_and(|(_, is_optional)| *is_optional) {
            on.retain(|name| !self.turns_on(&self.closure([name.as_str()]), FULL));
        }
        on
    }

    /// The default features with those in `list`.
    fn named(&self, list: &str) -> FeatureSet {
        let mut on = self.closure(list.split([',', ' ']).chain(["default"]));
        // Cargo reports a misspelt one, and takes those of dependencies.
        on.extend(list.split([',', ' ']).filter(|name| !name.is_empty()).map(String::from));
        FeatureSet { on: self.with_dependency(on, FULL), off: Names::new() }
    }

    /// Every feature that implies none of `off`.
    fn all_but(&self, off: &Names) -> FeatureSet {
        let is_allowed = |name: &&String| self.closure([name.as_str()]).is_disjoint(off);
        FeatureSet {
            on: self.features.keys().filter(is_allowed).cloned().collect(),
            off: off.clone(),
        }
    }

    /// A script that reaches gpu-build through another crate is taken always to have it.
    fn can_run(&self, set: &FeatureSet) -> bool {
        !self.dependencies.contains_key(FULL) || self.turns_on(&set.on, FULL)
    }

    /// `on`, with the fewest further features that turn `package` on.
    fn with_dependency(&self, mut on: Names, package: &str) -> Names {
        if !self.turns_on(&on, package) {
            let options = self.features.keys().map(|name| self.closure([name.as_str()]));
            let fitting = options.filter(|option| self.turns_on(option, package));
            on.extend(fitting.min_by_key(Names::len).unwrap_or_default());
        }
        on
    }

    /// `on` holds all that it implies.
    fn turns_on(&self, on: &Names, package: &str) -> bool {
        let Some((name, is_optional)) = self.dependencies.get(package) else { return false };
        let mut items = on.iter().filter_map(|feature| self.features.get(feature)).flatten();
        !is_optional
            || items.any(|item| {
                item.strip_prefix("dep:").or(item.split_once('/').map(|it| it.0)) == Some(name)
            })
    }

    /// `names` and all that they imply, as far as they are features of the package.
    fn closure<'a>(&'a self, names: impl IntoIterator<Item = &'a str>) -> Names {
        let mut all = Names::new();
        let mut pending = Vec::from_iter(names);
        while let Some(name) = pending.pop() {
            if let Some(items) = self.features.get(name)
                && all.insert(name.to_owned())
            {
                // `dependency/feature` also turns on a feature with the dependency's name.
                pending.extend(items.iter().filter_map(|item| item.split('/').next()));
            }
        }
        all
    }
}

impl FeatureSet {
    /// What tells its records from those of other runs, such as `fast+no-wide`.
    pub fn label(&self, varied: &Names) -> String {
        let word = |name: &String| {
            if self.on.contains(name) { name.clone() } else { format!("no-{name}") }
        };
        // In a record's name, a dot comes before a platform.
        join(varied.iter().map(word), "+").replace('.', "_")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn names(text: &str) -> Names {
        text.split_whitespace().map(String::from).collect()
    }

    fn graph() -> FeatureGraph {
        let features = [
            ("default", "fast"),
            ("cuda", "dep:light"),
            ("from-source", "cuda dep:gpu-build"),
            ("fast", ""),
            ("wide", ""),
            ("wider", "wide other?/x"),
        ];
        let features = features.map(|(name, items)| (name.into(), Vec::from_iter(names(items))));
        let dependencies = [(FULL, FULL), (LIGHT, "light")];
        let dependencies =
            dependencies.map(|(package, name)| (package.into(), (name.into(), true)));
        FeatureGraph { features: features.into(), dependencies: dependencies.into() }
    }

    #[test]
    fn each_possible_state_of_the_varied_features_is_run_once() {
        let graph = graph();
        let varied = graph.optional(&names("cuda from-source wide wider"));
        let sets = graph.further(&[], &varied).unwrap();
        let labels = Vec::from_iter(sets.iter().map(|set| set.label(&varied)));
        assert_eq!(labels, ["no-wide+no-wider", "wide+no-wider"]);
        assert_eq!(sets[0].on, names("cuda default fast from-source"));
        assert_eq!(graph.for_light_package(), names("cuda default fast"));
        let error = graph.further(&[], &names("a b c d e")).unwrap_err().to_string();
        assert!(error.contains("at most 4") && error.contains("--features"), "{error}");
    }

    #[test]
    fn named_sets_come_with_the_default_one() {
        let named = ["wider".to_owned()];
        assert_eq!(graph().first(&named).on, names("cuda default fast from-source wide wider"));
        let sets = graph().further(&named, &names("wide")).unwrap();
        assert_eq!(
            sets,
            [FeatureSet { on: names("cuda default fast from-source"), off: names("wide") }]
        );
    }
}
