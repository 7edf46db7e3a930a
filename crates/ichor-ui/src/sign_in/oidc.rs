//! The authorization code flow, with PKCE. The provider's tokens stay here, and are dropped once they are read.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use futures::FutureExt;
use futures::future::BoxFuture;
use ichor_engine::describe;
use jiff::Timestamp;
use openidconnect::core::{CoreAuthenticationFlow, CoreClient, CoreProviderMetadata};
use openidconnect::{
    AsyncHttpClient, AuthorizationCode, ClientId, ClientSecret, CsrfToken, EndpointMaybeSet, EndpointNotSet,
    EndpointSet, HttpRequest, HttpResponse, IssuerUrl, Nonce, PkceCodeChallenge, PkceCodeVerifier, RedirectUrl, Scope,
    TokenResponse,
};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use tokio::sync::Mutex;

use super::person::Person;
use crate::Oidc;
use crate::problem::Problem;

/// How long the provider's keys are believed, and so how soon a new one is known.
const FRESH_FOR: Duration = Duration::from_secs(60);

type Client =
    CoreClient<EndpointSet, EndpointNotSet, EndpointNotSet, EndpointNotSet, EndpointMaybeSet, EndpointMaybeSet>;

pub(crate) struct Provider {
    settings: Oidc,
    issuer: IssuerUrl,
    http: Http,
    discovered: Mutex<Option<(Instant, CoreProviderMetadata)>>,
}

/// What the browser keeps while it is away, so that strangers cannot fill the server's memory.
#[derive(Serialize, Deserialize)]
struct Attempt {
    state: String,
    nonce: String,
    verifier: String,
    next: String,
}

pub(super) struct Admitted {
    pub(super) person: Person,
    pub(super) until: Timestamp,
    pub(super) next: String,
}

impl Provider {
    pub(super) fn new(settings: Oidc) -> Result<Self, String> {
        settings.check().map_err(|error| error.to_string())?;
        let issuer = IssuerUrl::new(settings.issuer.clone()).map_err(|error| error.to_string())?;
        let http =
            reqwest::Client::builder().redirect(reqwest::redirect::Policy::none()).timeout(Duration::from_secs(10));
        let http = Http(http.build().map_err(|error| describe(&error))?);
        Ok(Self { settings, issuer, http, discovered: Mutex::default() })
    }

    async fn client(&self) -> Result<Client, Problem> {
        let mut discovered = self.discovered.lock().await;
        let metadata = match &*discovered {
            Some((at, metadata)) if at.elapsed() < FRESH_FOR => metadata.clone(),
            _ => {
                let found = CoreProviderMetadata::discover_async(self.issuer.clone(), &self.http).await;
                discovered
                    .insert((Instant::now(), found.map_err(failed("asking the provider about itself"))?))
                    .1
                    .clone()
            }
        };
        let Oidc { client_id, client_secret, public_url, .. } = &self.settings;
        let callback =
            RedirectUrl::new(format!("{public_url}login/callback")).map_err(failed("naming the callback"))?;
        let (id, secret) = (ClientId::new(client_id.clone()), client_secret.clone().map(ClientSecret::new));
        Ok(CoreClient::from_provider_metadata(metadata, id, secret).set_redirect_uri(callback))
    }

    /// Where to send the browser, and what it is to bring back.
    pub(super) async fn begin(&self, next: &str) -> Result<(String, String), Problem> {
        let (client, (challenge, verifier)) = (self.client().await?, PkceCodeChallenge::new_random_sha256());
        let (url, state, nonce) = client
            .authorize_url(CoreAuthenticationFlow::AuthorizationCode, CsrfToken::new_random, Nonce::new_random)
            .add_scopes(self.settings.scopes.iter().cloned().map(Scope::new))
            .set_pkce_challenge(challenge)
            .url();
        let (state, nonce, verifier) = (state.into_secret(), nonce.secret().clone(), verifier.into_secret());
        let attempt = serde_json::json!(Attempt { state, nonce, verifier, next: own_path(next).into() });
        Ok((url.into(), BASE64_URL_SAFE_NO_PAD.encode(attempt.to_string())))
    }

    pub(super) async fn finish(&self, attempt: &str, answer: &HashMap<String, String>) -> Result<Admitted, Problem> {
        let attempt = decode::<Attempt>(attempt).filter(|attempt| answer.get("state") == Some(&attempt.state));
        let attempt = attempt.ok_or(Problem::SignIn("it was not begun in this browser, or took too long".into()))?;
        let Some(code) = answer.get("code") else {
            let why = answer.get("error_description").or(answer.get("error")).map_or("nothing", String::as_str);
            return Err(Problem::SignIn(format!("the provider said: {why:?}")));
        };
        let client = self.client().await?;
        let exchange =
            client.exchange_code(AuthorizationCode::new(code.clone())).map_err(failed("redeeming the code"))?;
        let tokens =
            exchange.set_pkce_verifier(PkceCodeVerifier::new(attempt.verifier)).request_async(&self.http).await;
        let tokens = tokens.map_err(failed("redeeming the code"))?;

        let token = tokens.id_token().ok_or(Problem::SignIn("the provider sent no ID token".into()))?;
        // The token comes straight from the provider, for our nonce. Some name their project as a second audience.
        let verifier = client.id_token_verifier().set_other_audience_verifier_fn(|_| true);
        let verified = token.claims(&verifier, &Nonce::new(attempt.nonce)).map_err(failed("checking the ID token"))?;
        let until = Timestamp::from_second(verified.expiration().timestamp()).unwrap_or(Timestamp::MAX);
        // The library's type knows only the standard claims.
        let claims = token.to_string().split('.').nth(1).and_then(decode::<Value>).unwrap_or_default();
        let person = Person::from_claims(&claims, &self.settings).map_err(Problem::SignIn)?;
        Ok(Admitted { person, until, next: own_path(&attempt.next).into() })
    }
}

fn failed<E: std::error::Error + 'static>(what: &'static str) -> impl Fn(E) -> Problem {
    move |error| Problem::SignIn(format!("{what}: {}", describe(&error)))
}

fn decode<T: serde::de::DeserializeOwned>(text: &str) -> Option<T> {
    serde_json::from_slice(&BASE64_URL_SAFE_NO_PAD.decode(text).ok()?).ok()
}

/// The path if no browser would take it for another site, and else the front page.
fn own_path(next: &str) -> &str {
    let is_plain = next.len() <= 1024 && next.bytes().all(|byte| byte.is_ascii_graphic() && byte != b'\\');
    if is_plain && next.starts_with('/') && !next.starts_with("//") { next } else { "/" }
}

struct Http(reqwest::Client);

impl<'a> AsyncHttpClient<'a> for Http {
    type Error = reqwest::Error;
    type Future = BoxFuture<'a, Result<HttpResponse, Self::Error>>;

    fn call(&'a self, request: HttpRequest) -> Self::Future {
        let exchange = async move {
            let reply = self.0.execute(request.try_into()?).await?;
            let mut response = HttpResponse::default();
            (*response.status_mut(), *response.headers_mut()) = (reply.status(), reply.headers().clone());
            *response.body_mut() = reply.bytes().await?.into();
            Ok(response)
        };
        exchange.boxed()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_sign_in_leads_to_no_other_site() {
        assert_eq!(own_path("/clusters/a/b?q=1"), "/clusters/a/b?q=1");
        for next in ["//example.com", "/\\example.com", "/\t/example.com", "https://example.com", "", "/\n"] {
            assert_eq!(own_path(next), "/", "{next:?}");
        }
    }
}
