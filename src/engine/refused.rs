//! The one way in which a step gives up.

/// Why a step has no outputs, though the build goes on. It is cached as outputs are. Each step that
/// needs them is refused in turn, without running, up to one whose follow-up plans another way.
///
/// The text means something only to those who planned the steps.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Refused(pub String);
