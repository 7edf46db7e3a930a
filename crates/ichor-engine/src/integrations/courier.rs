//! Delivers one receiver's notifications, in order.

use std::sync::Arc;
use std::time::Duration;

use http::header::CONTENT_TYPE;
use http::{HeaderValue, Method, Request, StatusCode};
use ichor_plan::integration::Post;
use tokio::sync::mpsc;
use tokio::time::{sleep, timeout};
use tokio_util::task::AbortOnDropHandle;
use tracing::Instrument;
use url::Position;

use crate::error::ApiError;

const QUEUE: usize = 64;
const DEADLINE: Duration = Duration::from_secs(10);
/// Between attempts. A cluster's DNS and network may be away for as long as one of its nodes reboots.
const PAUSES: [u64; 4] = [2, 10, 30, 120];

/// Called for each message that is given up on, and each silence that cannot be kept.
pub type OnFailure = Arc<dyn Fn() + Send + Sync>;

/// A queue for one receiver. What is in it when the process ends is lost.
pub struct Courier {
    name: String,
    queue: mpsc::Sender<Post>,
    on_failure: OnFailure,
    _task: AbortOnDropHandle<()>,
}

struct Failure {
    why: String,
    is_final: bool,
}

impl Courier {
    /// `name` is all that the log says of the receiver, since its URL is a secret.
    pub fn new(name: &str, on_failure: OnFailure) -> Self {
        let (queue, mut posts) = mpsc::channel::<Post>(QUEUE);
        let (integration, failed) = (name.to_owned(), on_failure.clone());
        let task = async move {
            while let Some(post) = posts.recv().await {
                if let Err(why) = deliver(&post).await {
                    tracing::warn!(integration, "a notification was not delivered: {why}");
                    failed();
                }
            }
        };
        Self {
            name: name.to_owned(),
            queue,
            on_failure,
            _task: AbortOnDropHandle::new(tokio::spawn(task.in_current_span())),
        }
    }

    /// Queues a message, or drops it if the queue is full.
    pub fn send(&self, post: Post) {
        if self.queue.try_send(post).is_err() {
            tracing::warn!(integration = self.name, "a notification was dropped, since {QUEUE} are waiting");
            (self.on_failure)();
        }
    }
}

async fn deliver(post: &Post) -> Result<(), String> {
    let mut pauses = PAUSES.into_iter();
    loop {
        let late = |_| Err(Failure { why: "no reply in time".into(), is_final: false });
        let Err(Failure { why, is_final }) = timeout(DEADLINE, attempt(post)).await.unwrap_or_else(late) else {
            return Ok(());
        };
        sleep(Duration::from_secs(pauses.next().filter(|_| !is_final).ok_or(why)?)).await;
    }
}

/// No error quotes the URL or the reply.
async fn attempt(Post { endpoint, content_type, body }: &Post) -> Result<(), Failure> {
    let unusable = |why: &str| Failure { why: why.to_owned(), is_final: true };
    let (origin, path) =
        (&endpoint.url[..Position::AfterPort], &endpoint.url[Position::BeforePath..Position::AfterQuery]);
    let (origin, path) =
        origin.parse().ok().zip(path.parse().ok()).ok_or_else(|| unusable("its URL cannot be used"))?;
    let mut request = Request::new(body.clone().into_bytes().into());
    (*request.method_mut(), *request.uri_mut()) = (Method::POST, path);
    *request.headers_mut() = crate::http::headers(&endpoint.headers).map_err(|why| unusable(&why))?;
    request.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static(content_type));

    let passing = |error: ApiError| Failure { why: error.to_string(), is_final: false };
    let client = crate::http::client(origin).map_err(passing)?;
    match client.send(request).await.map_err(|error| passing(error.into()))?.status() {
        status if status.is_success() => Ok(()),
        status => {
            let is_final = !status.is_server_error() && status != StatusCode::TOO_MANY_REQUESTS;
            Err(Failure { why: format!("the receiver answered {status}"), is_final })
        }
    }
}
