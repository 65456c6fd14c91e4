//! Messages and collectives for any value that serde can encode.

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::message::Content;
use crate::plain::name;
use crate::{Comm, Data, Envelope, Error, ErrorKind, Result, Signature, Source, Tag};

/// The signature of a type's name without its paths and pointers, in which `str` is `String` and `[T]` is `Vec<T>`.
fn signature(name: &str) -> Signature {
    let words = name.split_inclusive('[').flat_map(|part| {
        let words = part.split(|c: char| !(c.is_alphanumeric() || "_:'".contains(c)));
        words.chain(part.ends_with('[').then_some("Vec")).filter_map(|path| path.rsplit(':').next())
    });
    let is_length = |word: &str| word.starts_with(|c: char| c.is_ascii_digit());
    words.fold(Signature::new::<()>("value"), |signature, word| match word {
        "" | "mut" | "'_" | "Box" | "Rc" | "Arc" | "Cow" => signature,
        _ if is_length(word) => signature,
        "str" => signature.text("String"),
        _ => signature.text(word),
    })
}

fn content<V: ?Sized>() -> Content {
    Content { stamp: signature(name::<V>()).stamp(), name: name::<V>(), size: 0 }
}

fn encode<V: Serialize + ?Sized>(value: &V) -> Result<Vec<u8>> {
    let failed = |cause| Error::new(ErrorKind::Format, format_args!("cannot encode a {}: {cause}", name::<V>()));
    rmp_serde::to_vec_named(value).map_err(failed)
}

fn decode<V: DeserializeOwned>(bytes: &[u8], sender: usize) -> Result<V> {
    let what = name::<V>();
    let failed = |cause| Error::new(ErrorKind::Format, format_args!("rank {sender}'s value is no {what}: {cause}"));
    rmp_serde::from_slice(bytes).map_err(failed)
}

/// Values.
///
/// They travel as MessagePack, so untagged enums and flattened structs work. As in JSON, `Some(None)` and `Some(())`
/// arrive as `None`.
impl Comm {
    /// Sends a value. The receiver names the same type, or its owned form, such as `String` for `str`.
    pub fn send_value<V: Serialize + ?Sized>(&self, value: &V, to: usize, tag: u32) -> Result<()> {
        let bytes = encode(value)?;
        // SAFETY: the bytes are kept until the send has been waited for.
        Ok(self.post_send(unsafe { bytes.buffer()? }, content::<V>(), to, tag)?.finish()?)
    }

    /// Receives what [`send_value`](Self::send_value) has sent.
    pub fn receive_value<V: DeserializeOwned>(
        &self,
        from: impl Into<Source>,
        tag: impl Into<Tag>,
    ) -> Result<(V, Envelope)> {
        let (bytes, envelope) = self.receive_all(content::<V>(), from.into(), tag.into())?;
        Ok((decode(&bytes, envelope.source())?, envelope))
    }

    /// Gives every rank the root's value. Collective.
    pub fn broadcast_value<V: Serialize + DeserializeOwned>(&self, value: &mut V, root: usize) -> Result<()> {
        // A root that cannot encode its value sends no bytes, which the others cannot decode.
        let encoded = if self.rank() == root { encode(value) } else { Ok(Vec::new()) };
        let bytes = self.broadcast_vec(encoded.as_deref().unwrap_or_default(), root)?;
        if self.rank() != root {
            *value = decode(&bytes, root)?;
        }
        encoded.map(drop)
    }

    /// Every rank's value at the root, in order of rank, and no values elsewhere. Collective.
    pub fn gather_values<V: Serialize + DeserializeOwned>(&self, value: &V, root: usize) -> Result<Vec<V>> {
        self.collect_values(value, Some(root))
    }

    /// Every rank's value, in order of rank. Collective.
    pub fn all_gather_values<V: Serialize + DeserializeOwned>(&self, value: &V) -> Result<Vec<V>> {
        self.collect_values(value, None)
    }

    fn collect_values<V: Serialize + DeserializeOwned>(&self, value: &V, root: Option<usize>) -> Result<Vec<V>> {
        let encoded = encode(value);
        let (bytes, counts) = self.collect(encoded.as_deref().unwrap_or_default(), root)?;
        let mut rest = encoded.map(|_| &bytes[..])?;
        let next = |(rank, count)| decode(rest.split_off(..count).unwrap_or_default(), rank);
        counts.into_iter().enumerate().map(next).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn alike<A: ?Sized, B: ?Sized>() -> bool {
        content::<A>().stamp == content::<B>().stamp
    }

    #[test]
    fn borrowed_and_owned_forms_have_one_stamp_and_other_types_another() {
        assert!(alike::<str, String>() && alike::<[&str], Vec<String>>() && alike::<(&[u8; 3], u8), (Vec<u8>, u8)>());
        assert!(alike::<Option<std::borrow::Cow<str>>, Option<Box<str>>>());
        assert!(!alike::<u32, i32>() && !alike::<Vec<u32>, u32>() && !alike::<(u8, u16), (u16, u8)>());
    }
}
