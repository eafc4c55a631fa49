//! Keeps credentials out of messages that quote the command line.

/// The text without what any URL in it has before its host.
pub(super) fn hidden_from(text: &str, args: &[std::ffi::OsString]) -> String {
    let args: Vec<_> = args.iter().map(|arg| arg.to_string_lossy()).collect();
    let secrets = args.iter().filter_map(|arg| Some(arg.split_once("://")?.1.rsplit_once('@')?.0));
    secrets.fold(text.to_owned(), |text, secret| text.replace(&format!("{secret}@"), ""))
}
