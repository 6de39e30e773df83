//! The declarations that stand at namespace scope, or in a class.

mod reader;
#[cfg(test)]
mod tests;

use std::collections::HashSet;
use std::ops::Range;

use self::reader::Reader;
pub use self::reader::is_attribute;
use super::tokens::{Token, text_at};

/// One declaration. Its ranges count tokens.
#[derive(Debug, Default)]
pub struct Item<'a> {
    pub range: Range<usize>,
    /// The named namespaces around it.
    pub scope: Vec<&'a str>,
    /// The innermost block around it, by its place among all.
    pub block: Option<usize>,
    pub has_c_linkage: bool,
    /// Where its name is: that of a function, or of a variable with a value.
    pub name: Option<usize>,
    /// Every name by which other code can reach it. This errs one way only: if its form is not
    /// understood it has none, which means that it may be needed whatever is named.
    pub reached_by: Vec<&'a str>,
    /// Classes without all of which it is of no use, as a member is without its class.
    pub serves: Vec<&'a str>,
    /// For a class after `template <>`, those of its arguments that seem to be classes.
    pub specialised_for: Vec<&'a str>,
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

    /// An explicit specialisation or instantiation is none.
    pub fn is_template(&self, tokens: &[Token<'_>]) -> bool {
        let text = |offset: usize| text_at(tokens, self.range.start + offset);
        text(0) == "template" && text(1) == "<" && text(2) != ">"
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
pub struct Block<'a> {
    /// Its tokens, up to and with its opening brace.
    pub head: Range<usize>,
    /// Where its closing brace is.
    pub end: Option<usize>,
    /// The block around it, by its place among all.
    pub parent: Option<usize>,
    pub names: Vec<&'a str>,
    pub is_inline: bool,
    has_c_linkage: bool,
}

/// The items in the order of the text. Only namespaces' heads, their braces, labels such as
/// `public:` and stray semicolons lie between them.
pub fn all<'a>(tokens: &[Token<'a>]) -> Vec<Item<'a>> {
    with_blocks(tokens).0
}

/// The same, and the blocks in the order of their heads.
pub fn with_blocks<'a>(tokens: &[Token<'a>]) -> (Vec<Item<'a>>, Vec<Block<'a>>) {
    let mut items = Vec::new();
    let mut blocks: Vec<Block<'a>> = Vec::new();
    let mut open: Vec<usize> = Vec::new();
    let mut classes = HashSet::new();
    let mut at = 0;
    while at < tokens.len() {
        let parent = open.last().copied();
        let is_in_c_block = parent.is_some_and(|index| blocks[index].has_c_linkage);
        if let Some(block) = opened_block(tokens, at, is_in_c_block) {
            at = block.head.end;
            open.push(blocks.len());
            blocks.push(Block { parent, ..block });
        } else if tokens[at].text == "}" {
            if let Some(index) = open.pop() {
                blocks[index].end = Some(at);
            }
            at += 1;
        } else if tokens[at].text == ";" {
            at += 1;
        } else if matches!(tokens[at].text, "public" | "protected" | "private") {
            at += 2;
        } else {
            let mut item = Reader::new(tokens, at, &mut classes).read();
            for &index in &open {
                item.scope.extend_from_slice(&blocks[index].names);
            }
            item.block = parent;
            item.has_c_linkage = item.has("\"C\"") || (is_in_c_block && !item.has("\"C++\""));
            at = item.range.end;
            items.push(item);
        }
    }
    (items, blocks)
}

/// The block whose head starts at `at`, if one does.
fn opened_block<'a>(tokens: &[Token<'a>], at: usize, is_in_c_block: bool) -> Option<Block<'a>> {
    let text = |at: usize| text_at(tokens, at);
    let block = |end: usize, names: Vec<&'a str>, has_c_linkage: bool| {
        let is_inline = tokens[at..end].iter().any(|token| token.text == "inline");
        Some(Block { head: at..end, end: None, parent: None, names, is_inline, has_c_linkage })
    };
    let first_name = match text(at) {
        "extern" if text(at + 1).starts_with('"') && text(at + 2) == "{" => {
            return block(at + 3, Vec::new(), text(at + 1) == "\"C\"");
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
    let head = tokens[first_name..end].iter().filter(|token| token.is_word());
    let words = head.map(|token| token.text).take_while(|word| !is_attribute(word));
    block(end + 1, words.filter(|&word| word != "inline").collect(), is_in_c_block)
}
