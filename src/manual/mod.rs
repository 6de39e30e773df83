//! The manual. Start with the [tutorial]; the other pages are for look-up.

/// Makes a module of each page under `docs/`.
///
/// A page links to another by a label, which it defines at its end for git hosts. Markdown takes a
/// label's first definition, so those of `links.md` win here.
macro_rules! pages {
    ($($page:ident),* $(,)?) => {$(
        #[doc = concat!(
            include_str!("links.md"),
            "\n",
            include_str!(concat!("../../docs/", stringify!($page), ".md")),
        )]
        pub mod $page {}
    )*};
}

pages! {
    architectures,
    bindings,
    ci,
    commands,
    configuration,
    debugging,
    diff,
    exec,
    families,
    guarantees,
    incremental,
    lazy,
    migrating,
    performance,
    prebuilt,
    programs,
    troubleshooting,
    tutorial,
    typed,
    windows,
}
