//! Names that stay the same from one build, process or machine to the next.

use disqualified::ShortName;

/// A type's name without its module path, so that moving the type changes no result.
pub(crate) fn type_name<T: ?Sized>() -> String {
    ShortName::of::<T>().to_string()
}

/// The number that stands for a name in addresses, random streams and digests.
pub(crate) const fn key_of(name: &str) -> u64 {
    xxhash_rust::const_xxh3::xxh3_64(name.as_bytes())
}
