//! A body is read as its media type says.

use super::{frame, multipart};
use crate::digest::Fields;
use crate::json;
use mediatype::MediaType;

/// A media type without its spelling.
struct Media {
    essence: String,
    parameters: Vec<(String, String)>,
}

impl Media {
    fn parse(content_type: &[u8]) -> Option<Self> {
        let media = MediaType::parse(str::from_utf8(content_type).ok()?).ok()?;
        let mut parameters = Vec::new();
        for (name, value) in media.params.iter() {
            let name = name.as_str().to_ascii_lowercase();
            let mut value = value.unquoted_str().into_owned();
            if name == "charset" {
                value.make_ascii_lowercase();
            }
            parameters.push((name, value));
        }
        parameters.sort();
        // Servers disagree on which of two parameters with one name counts.
        let distinct = parameters.windows(2).all(|pair| pair[0].0 != pair[1].0);
        let essence = media.essence().to_string().to_ascii_lowercase();
        distinct.then_some(Self { essence, parameters })
    }

    fn get(&self, name: &str) -> Option<&str> {
        self.parameters.iter().find(|(own, _)| own == name).map(|(_, value)| value.as_str())
    }

    fn remove(&mut self, name: &str) {
        self.parameters.retain(|(own, _)| own != name);
    }

    /// The body's canonical form. The parameters that this accounts for are removed.
    fn read(&mut self, body: &[u8]) -> Option<Vec<u8>> {
        let essence = self.essence.as_str();
        if essence == "application/x-www-form-urlencoded" {
            super::form::canonical(body)
        } else if essence.starts_with("multipart/") {
            let boundary = self.get("boundary")?.as_bytes();
            let parts = multipart::canonical(body, boundary, essence == "multipart/form-data")?;
            self.remove("boundary");
            Some(parts)
        } else if essence == "application/json" || essence.ends_with("+json") {
            self.get("charset").is_none_or(|charset| charset == "utf-8").then_some(())?;
            self.remove("charset");
            json::canonical(body)
        } else {
            None
        }
    }

    fn canonical(&self) -> Vec<u8> {
        let mut out = Vec::with_capacity(64);
        frame(&mut out, self.essence.as_bytes());
        for (name, value) in &self.parameters {
            frame(&mut out, name.as_bytes());
            frame(&mut out, value.as_bytes());
        }
        out
    }
}

impl Fields {
    pub(super) fn push_body(&mut self, content_type: &[u8], body: &[u8]) {
        let content_type = content_type.trim_ascii();
        let mut media = Media::parse(content_type);
        self.push_either(media.as_mut().and_then(|media| media.read(body)), body);
        self.push_either(media.as_ref().map(Media::canonical), content_type);
    }
}
