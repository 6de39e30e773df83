//! Keeps the secrets of URLs out of messages and generated files.

/// `url` without what may be secret: a password or token before the host, and a query after the path.
/// An ssh user stays, since the address does not work without it.
pub fn public(url: &str) -> String {
    let Parts { scheme, credentials, place } = Parts::of(url);
    let user = credentials.split(':').next().unwrap_or_default();
    let is_ssh = scheme.to_ascii_lowercase().contains("ssh") || credentials == "git";
    let place = place.split(['?', '#']).next().unwrap_or_default();
    if is_ssh && !user.is_empty() {
        format!("{scheme}{user}@{place}")
    } else {
        format!("{scheme}{place}")
    }
}

/// `text` with every URL in it made [`public`].
pub fn hide_secrets(text: &str) -> String {
    let ends_word = |c: char| c.is_whitespace() || "'\"`".contains(c);
    let mut hidden = String::new();
    for piece in text.split_inclusive(ends_word) {
        let word = piece.trim_end_matches(ends_word);
        match word.find("://") {
            Some(colon) => {
                let (before, url) = word.split_at(word[..colon].trim_end_matches(in_scheme).len());
                hidden += &[before, &public(url), &piece[word.len()..]].concat();
            }
            None => hidden += piece,
        }
    }
    hidden
}

/// The same, for what a tool said about `url`. It may repeat the password with no scheme before it.
pub fn hide_secrets_of(url: &str, text: &str) -> String {
    let text = hide_secrets(&text.replace(url, &public(url)));
    match Parts::of(url).credentials.split_once(':') {
        Some((_, password)) if !password.is_empty() => {
            text.replace(&format!("{password}@"), "***@")
        }
        _ => text,
    }
}

fn in_scheme(c: char) -> bool {
    c.is_ascii_alphanumeric() || "+-.".contains(c)
}

/// The pieces of a URL as people type it, which a strict parser would refuse.
struct Parts<'a> {
    /// With its `://`, or empty.
    scheme: &'a str,
    credentials: &'a str,
    place: &'a str,
}

impl<'a> Parts<'a> {
    fn of(url: &'a str) -> Self {
        let colon = url.find("://").filter(|&colon| url[..colon].chars().all(in_scheme));
        let (scheme, rest) = url.split_at(colon.map_or(0, |colon| colon + "://".len()));
        let authority = rest.split(['/', '\\']).next().unwrap_or_default();
        // In `me:pass/word@host`, what stands where the port should be is no number.
        let has_slash_in_password = authority
            .rsplit_once(':')
            .is_some_and(|(_, port)| !port.chars().all(|c| c.is_ascii_digit() || c == ']'));
        let at = if has_slash_in_password && !authority.contains('@') {
            rest.rfind('@')
        } else {
            authority.rfind('@')
        };
        match at {
            Some(at) => Self { scheme, credentials: &rest[..at], place: &rest[at + 1..] },
            None => Self { scheme, credentials: "", place: rest },
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_public_part_of_a_url_is_left() {
        for (url, expected) in [
            ("https://me:secret@example.org/a.git", "https://example.org/a.git"),
            ("HTTPS://secret@example.org:8443", "HTTPS://example.org:8443"),
            ("https://me:s@e?c#ret@example.org/a@v1", "https://example.org/a@v1"),
            ("https://me:sec/ret@example.org/a", "https://example.org/a"),
            ("https://example.org/a?sig=secret&b=x@y#secret", "https://example.org/a"),
            ("me:secret@example.org/a", "example.org/a"),
            ("me:secret@example.org/?next=https://b", "example.org/"),
            ("ssh://me:secret@example.org/a", "ssh://me@example.org/a"),
        ] {
            assert_eq!(public(url), expected);
        }
        for url in ["git@example.org:a/b", "http://[::1]/a@b", "file:///a@b", "../a@b", r"C:\a@b"] {
            assert_eq!(public(url), url);
        }
    }

    #[test]
    fn a_tools_words_keep_all_but_the_secrets() {
        let said = "no access to 'https://me@h/a?sig=secret/':\nproxy=http://you:secret@p é\n\
                    me:secret@h: denied";
        assert_eq!(
            hide_secrets_of("https://me:secret@h/a?sig=secret", said),
            "no access to 'https://h/a':\nproxy=http://p é\nme:***@h: denied"
        );
    }
}
