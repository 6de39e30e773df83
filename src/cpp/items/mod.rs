//! The declarations that stand at namespace scope, or in a class.

mod reader;
#[cfg(test)]
mod tests;

use std::collections::HashSet;
use std::ops::Range;

use self::reader::{Reader, is_attribute};
use super::tokens::{Token, text_at};

/// One declaration. Its ranges count tokens.
#[derive(Debug, Default)]
pub struct Item<'a> {
    pub range: Range<usize>,
    /// The named namespaces around it.
    pub scope: Vec<&'a str>,
    pub has_c_linkage: bool,
    /// Where its name is: that of a function, or of a variable with a value.
    pub name: Option<usize>,
    /// Every name by which other code can reach it. This errs one way only: if its form is not
    /// understood it has none, which means that it may be needed whatever is named.
    pub reached_by: Vec<&'a str>,
    /// Classes without all of which it is of no use, as a member is without its class.
    pub serves: Vec<&'a str>,
    /// A function's parameters, with their brackets.
    pub parameters: Option<Range<usize>>,
    /// A function's body, with its braces.
    pub body: Option<Range<usize>>,
    /// What lies between a class's braces.
    pub members: Option<Range<usize>>,
    /// The tokens before its parameters, its bases, its `=` or its braces.
    words: Vec<&'a str>,
    /// The words in the attributes among those, without the underscores around them.
    attributes: Vec<&'a str>,
}

impl Item<'_> {
    /// Whether a word such as `static` stands before its parameters or its value.
    pub fn has(&self, word: &str) -> bool {
        self.words.contains(&word)
    }

    /// Whether it has an attribute such as `used` or `global`, as gcc or MSVC spells it.
    pub fn has_attribute(&self, name: &str) -> bool {
        self.attributes.contains(&name)
    }

    pub fn is_kernel(&self) -> bool {
        self.has_attribute("global") && self.parameters.is_some()
    }

    pub fn is_device(&self) -> bool {
        self.has_attribute("device")
    }

    /// Whether only device code can call it.
    pub fn is_device_only(&self) -> bool {
        self.is_device() && !self.has_attribute("host")
    }

    /// Whether its callers need its body to know its type or its value.
    pub fn needs_body(&self) -> bool {
        // `decltype(auto)` is read as an attribute.
        let is_deduced = self.has("auto") || self.has_attribute("auto");
        is_deduced || self.has("constexpr") || self.has("consteval")
    }
}

/// A namespace, or the braces of an `extern "C"`.
struct Block<'a> {
    names: Vec<&'a str>,
    has_c_linkage: bool,
}

/// The items in the order of the text. Only namespaces' heads, their braces, labels such as
/// `public:` and stray semicolons lie between them.
pub fn all<'a>(tokens: &[Token<'a>]) -> Vec<Item<'a>> {
    let mut items = Vec::new();
    let mut blocks: Vec<Block<'a>> = Vec::new();
    let mut classes = HashSet::new();
    let mut at = 0;
    while at < tokens.len() {
        let is_in_c_block = blocks.last().is_some_and(|block| block.has_c_linkage);
        if let Some((block, inside)) = opened_block(tokens, at, is_in_c_block) {
            blocks.push(block);
            at = inside;
        } else if tokens[at].text == "}" {
            blocks.pop();
            at += 1;
        } else if tokens[at].text == ";" {
            at += 1;
        } else if matches!(tokens[at].text, "public" | "protected" | "private") {
            at += 2;
        } else {
            let mut item = Reader::new(tokens, at, &mut classes).read();
            for block in &blocks {
                item.scope.extend_from_slice(&block.names);
            }
            item.has_c_linkage = item.has("\"C\"") || (is_in_c_block && !item.has("\"C++\""));
            at = item.range.end;
            items.push(item);
        }
    }
    items
}

/// The block whose head starts at `at`, if one does, and the position after its brace.
fn opened_block<'a>(
    tokens: &[Token<'a>],
    at: usize,
    is_in_c_block: bool,
) -> Option<(Block<'a>, usize)> {
    let text = |at: usize| text_at(tokens, at);
    let first_name = match text(at) {
        "extern" if text(at + 1).starts_with('"') && text(at + 2) == "{" => {
            let block = Block { names: Vec::new(), has_c_linkage: text(at + 1) == "\"C\"" };
            return Some((block, at + 3));
        }
        "namespace" => at + 1,
        "inline" if text(at + 1) == "namespace" => at + 2,
        _ => return None,
    };
    // `namespace a = b;` opens nothing.
    let end = (first_name..tokens.len()).find(|&at| matches!(text(at), "{" | ";"))?;
    if text(end) == ";" {
        return None;
    }
    let head = tokens[first_name..end].iter().take_while(|token| !is_attribute(token.text));
    let words = head.filter(|token| token.is_word() && token.text != "inline");
    let names = words.map(|token| token.text).collect();
    Some((Block { names, has_c_linkage: is_in_c_block }, end + 1))
}
