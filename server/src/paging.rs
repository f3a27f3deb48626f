//! Lists are given out a page at a time.

use crate::{error::Result, text};

pub struct PageRequest {
    size: usize,
    /// Empty for the first page.
    pub token: String,
}

pub struct Page<T> {
    pub items: Vec<T>,
    /// Empty on the last page.
    pub next_token: String,
}

impl PageRequest {
    pub fn new(size: u32, token: String) -> Result<Self> {
        text::note("page_token", &token, text::LONGEST_NAME)?;
        Ok(Self { size: if size == 0 { 100 } else { size.min(1000) as usize }, token })
    }

    /// One more than the page holds, to learn whether another follows.
    pub fn rows_to_fetch(&self) -> i64 {
        self.size as i64 + 1
    }

    pub fn page<T>(&self, mut items: Vec<T>, token: impl Fn(&T) -> String) -> Page<T> {
        let has_more = items.len() > self.size;
        items.truncate(self.size);
        let next_token = items.last().filter(|_| has_more).map(token).unwrap_or_default();
        Page { items, next_token }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_page_with_more_behind_it_has_a_token() {
        let request = PageRequest::new(2, String::new()).unwrap();
        let (full, last) =
            (request.page(vec![1, 2, 3], i32::to_string), request.page(vec![1, 2], i32::to_string));
        assert_eq!((full.items, &*full.next_token, &*last.next_token), (vec![1, 2], "2", ""));
    }
}
