//! One rendering for all the requests that are waiting for it.

use std::collections::VecDeque;
use std::pin::Pin;
use std::sync::{Arc, Weak};
use std::task::{Context, Poll};
use std::time::{Duration, Instant};

use axum::body::{Body, Bytes, HttpBody};
use hyper::body::{Frame, SizeHint};
use tokio::sync::Mutex;

use super::Refusal;
use super::renderer::Renderer;

/// Renderings that slow clients are still reading are kept up to this size in all,
const BYTES_KEPT: usize = 32 << 20;
/// or up to this number, if that is more.
const RENDERINGS_KEPT: usize = 4;
const CHUNK: usize = 16 << 10;

/// A page that is rendered off the runtime's threads, one rendering at a time.
///
/// Requests queue on a fair lock. Each takes the latest rendering if that began late enough for it, and otherwise makes
/// the next, which is late enough for everyone in the queue. So no request waits for more than two.
///
/// A page may have a few forms `F`, which share the lock and the budget. A request takes only a rendering of its own
/// form, and each other form that is asked for ahead of it adds at most two to its wait.
#[derive(Clone)]
pub(super) struct SharedPage<F> {
    renderer: Renderer,
    /// How long before a request its rendering may have begun.
    max_age: Duration,
    render: Arc<dyn Fn(F) -> Vec<u8> + Send + Sync>,
    /// Oldest first.
    kept: Arc<Mutex<VecDeque<Arc<Rendering<F>>>>>,
    /// A rendering that began earlier is not reused.
    expired_at: Arc<parking_lot::Mutex<Option<Instant>>>,
}

struct Rendering<F> {
    form: F,
    began: Instant,
    bytes: Box<[u8]>,
}

impl<F: Copy + Eq + Send + Sync + 'static> SharedPage<F> {
    pub(super) fn new(
        renderer: Renderer,
        max_age: Duration,
        render: impl Fn(F) -> Vec<u8> + Send + Sync + 'static,
    ) -> Self {
        Self { renderer, max_age, render: Arc::new(render), kept: Arc::default(), expired_at: Arc::default() }
    }

    /// After a change that the next request must see.
    pub(super) fn expire(&self) {
        *self.expired_at.lock() = Some(Instant::now());
    }

    pub(super) async fn get(self, form: F) -> Result<Body, Refusal> {
        let (asked, expired_at) = (Instant::now(), *self.expired_at.lock());
        let mut kept = self.kept.clone().lock_owned().await;
        let latest = kept.iter().rfind(|rendering| rendering.form == form);
        if let Some(latest) =
            latest.filter(|latest| latest.began + self.max_age > asked && Some(latest.began) > expired_at)
        {
            return Ok(self.body(latest));
        }
        let renderer = self.renderer.clone();
        // The lock goes with the work, so that a client who hangs up lets no second rendering start beside it.
        let render = move || {
            // Requests in the queue may yet take an unread rendering of another form.
            kept.retain(|rendering| rendering.form != form || Arc::weak_count(rendering) > 0);
            let latest = Arc::new(Rendering { form, began: Instant::now(), bytes: (self.render)(form).into() });
            kept.push_back(latest.clone());
            while kept.len() > RENDERINGS_KEPT && kept.iter().map(|kept| kept.bytes.len()).sum::<usize>() > BYTES_KEPT {
                kept.pop_front();
            }
            self.body(&latest)
        };
        renderer.run(render).await
    }

    fn body(self, rendering: &Arc<Rendering<F>>) -> Body {
        Body::new(Reader { rendering: Arc::downgrade(rendering), unread: rendering.bytes.len(), _owner: self })
    }
}

/// A response's place in a rendering. It copies a chunk at a time and owns no more, so a stalled client pins no page.
struct Reader<F> {
    rendering: Weak<Rendering<F>>,
    unread: usize,
    /// A response may outlive its router.
    _owner: SharedPage<F>,
}

impl<F> HttpBody for Reader<F> {
    type Data = Bytes;
    type Error = &'static str;

    fn poll_frame(mut self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<Option<Result<Frame<Bytes>, Self::Error>>> {
        Poll::Ready((self.unread > 0).then(|| {
            let rendering = self.rendering.upgrade().ok_or("the client read too slowly, and its page was dropped")?;
            let chunk = &rendering.bytes[rendering.bytes.len() - self.unread..][..self.unread.min(CHUNK)];
            self.unread -= chunk.len();
            Ok(Frame::data(Bytes::copy_from_slice(chunk)))
        }))
    }

    fn is_end_stream(&self) -> bool {
        self.unread == 0
    }

    /// With a `Content-Length`, a client cannot take a page that was cut short for a whole one.
    fn size_hint(&self) -> SizeHint {
        SizeHint::with_exact(self.unread as u64)
    }
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicU8, Ordering::SeqCst};
    use std::sync::mpsc;

    use futures_lite::future::poll_once;

    use super::*;

    /// Each rendering is `size` bytes of its own number, from 1.
    fn numbered(max_age: Duration, size: usize, before_each: impl Fn() + Send + Sync + 'static) -> SharedPage<char> {
        let count = AtomicU8::new(0);
        SharedPage::new(Renderer::start("numbered"), max_age, move |_| {
            before_each();
            vec![count.fetch_add(1, SeqCst) + 1; size]
        })
    }

    async fn number_of(body: Body) -> Option<u8> {
        axum::body::to_bytes(body, usize::MAX).await.ok().map(|bytes| bytes[0])
    }

    #[tokio::test]
    async fn requests_during_a_rendering_share_the_next_even_if_its_client_hangs_up() {
        let ((begin, begun), (hold, held)) = (mpsc::channel(), mpsc::channel::<()>());
        let held = std::sync::Mutex::new(held);
        let page = numbered(Duration::ZERO, 1, move || {
            begin.send(()).unwrap();
            held.lock().unwrap().recv().unwrap_err();
        });
        assert!(poll_once(page.clone().get('a')).await.is_none());
        begun.recv().unwrap();

        let mut requests: Vec<_> = (0..100).map(|_| Box::pin(page.clone().get('a'))).collect();
        for request in &mut requests {
            assert!(poll_once(request).await.is_none());
        }
        drop(hold);
        for request in requests {
            assert_eq!(number_of(request.await.unwrap()).await, Some(2));
        }
    }

    #[tokio::test]
    async fn a_rendering_is_reused_only_within_its_age() {
        for (max_age, expected) in [(Duration::ZERO, 2), (Duration::from_secs(3600), 1)] {
            let page = numbered(max_age, 1, || ());
            drop(page.clone().get('a').await);
            assert_eq!(number_of(page.get('a').await.unwrap()).await, Some(expected));
        }
    }

    #[tokio::test]
    async fn forms_that_take_turns_each_reuse_their_own_rendering() {
        let page = numbered(Duration::from_secs(3600), 1, || ());
        for (form, expected) in [('a', 1), ('b', 2), ('a', 1), ('b', 2)] {
            assert_eq!(number_of(page.clone().get(form).await.unwrap()).await, Some(expected));
        }
    }

    #[tokio::test]
    async fn past_the_budget_the_slowest_reader_gets_an_error_and_the_rest_their_pages() {
        let (page, mut unread) = (numbered(Duration::ZERO, BYTES_KEPT / 5, || ()), Vec::new());
        for _ in 0..6 {
            unread.push(page.clone().get('a').await.unwrap());
        }
        drop(page);
        for (body, expected) in unread.into_iter().zip([None, Some(2), Some(3), Some(4), Some(5), Some(6)]) {
            assert_eq!(number_of(body).await, expected);
        }
    }
}
