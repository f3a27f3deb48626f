//! Gathers a list that the server gives in pages.

const LARGEST_PAGE: usize = 1000;

/// Up to `limit` items from `page_token` on, and whether there are more. `fetch` is given a page's size
/// and token, and returns its items and the next page's token.
pub async fn gather<T>(
    limit: usize,
    mut page_token: String,
    fetch: impl AsyncFn(u32, String) -> Result<(Vec<T>, String), tonic::Status>,
) -> Result<(Vec<T>, bool), tonic::Status> {
    let mut items = Vec::new();
    while items.len() < limit {
        let (page, next) = fetch((limit - items.len()).min(LARGEST_PAGE) as u32, page_token).await?;
        items.extend(page);
        if next.is_empty() {
            return Ok((items, false));
        }
        page_token = next;
    }
    Ok((items, true))
}
