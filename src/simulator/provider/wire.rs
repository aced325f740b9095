//! Requests and replies in OpenAI's and Anthropic's formats.

use axum::Json;
use axum::http::{HeaderMap, HeaderName, HeaderValue, StatusCode};
use axum::response::{IntoResponse, Response};
use chrono::{SecondsFormat, Utc};
use serde::Deserialize;
use serde_json::{Value, json};

use super::judge::judge;
use super::ledger::{Admission, Allowance, Fate, Outcome};
use crate::evidence::evidence_in;
use crate::llm::SIMULATED_HEADER;

/// The simulated tokenizer. Like a real one, it is not what prompts are estimated by.
const TOKEN_LENGTH: usize = 4;
const OUTPUT_TOKENS: u64 = 60;
/// A shorter system prompt is not cached.
const LEAST_CACHED_TOKENS: u64 = 1024;

#[derive(Clone, Copy, PartialEq)]
pub enum Route {
    OpenAI,
    /// OpenAI's format, with only input counted.
    Gemini,
    Anthropic,
}

#[derive(Deserialize)]
struct Body {
    model: String,
    messages: Vec<Message>,
    #[serde(default)]
    system: Value,
    #[serde(alias = "max_completion_tokens")]
    max_tokens: Option<u32>,
}

#[derive(Deserialize)]
struct Message {
    content: Value,
}

pub struct Question {
    route: Route,
    pub model: String,
    pub key: Option<String>,
    /// All the messages' text.
    pub text: String,
    output_cap: Option<u64>,
    /// A system prompt that is marked for caching and long enough.
    pub cacheable: Option<String>,
    pub is_cached: bool,
}

impl Question {
    pub fn read(route: Route, headers: &HeaderMap, body: &[u8]) -> serde_json::Result<Self> {
        let body: Body = serde_json::from_slice(body)?;
        let mut text = String::new();
        for content in std::iter::once(&body.system)
            .chain(body.messages.iter().map(|message| &message.content))
        {
            let blocks = content
                .as_array()
                .into_iter()
                .flatten()
                .map(|block| &block["text"]);
            text.extend(blocks.chain([content]).filter_map(Value::as_str));
        }
        let marked = Some(&body.system[0]).filter(|block| block["cache_control"].is_object());
        let cacheable = marked.and_then(|block| block["text"].as_str());
        let cacheable = cacheable.filter(|text| tokens(text) >= LEAST_CACHED_TOKENS);
        Ok(Self {
            cacheable: cacheable.map(Into::into),
            is_cached: false,
            route,
            model: body.model,
            key: key_in(headers),
            text,
            output_cap: body.max_tokens.map(u64::from),
        })
    }

    pub fn markers(&self) -> Vec<String> {
        let after_each = evidence_in(&self.text).split("<<m:").skip(1);
        let markers = after_each.filter_map(|rest| Some(rest.split_once(">>")?.0.to_owned()));
        markers.collect()
    }

    pub fn charge(&self) -> u64 {
        match self.route {
            Route::OpenAI => tokens(&self.text) + self.output_cap.unwrap_or(OUTPUT_TOKENS),
            Route::Gemini | Route::Anthropic => tokens(&self.text) - self.cached_tokens(),
        }
    }

    /// Input, the cached part of it, and output.
    pub fn usage(&self) -> [u64; 3] {
        [
            tokens(&self.text),
            self.cached_tokens(),
            self.output_tokens(),
        ]
    }

    fn cached_tokens(&self) -> u64 {
        (self.cacheable.as_deref().filter(|_| self.is_cached)).map_or(0, tokens)
    }

    fn output_tokens(&self) -> u64 {
        self.output_cap
            .map_or(OUTPUT_TOKENS, |cap| cap.min(OUTPUT_TOKENS))
    }

    pub fn respond(&self, admission: &Admission) -> (Outcome, Response) {
        let failed = |status, code, message: &str| {
            (Outcome::Failed, self.route.error(status, code, message))
        };
        let refused = |message: String| {
            (
                Outcome::Refused,
                self.route.error(
                    StatusCode::TOO_MANY_REQUESTS,
                    "rate_limit_exceeded",
                    &message,
                ),
            )
        };
        let (outcome, mut response) = match admission.fate {
            Fate::Answer => {
                let answer = judge(&self.text);
                let content = json!({"rationale": answer.rationale, "verdict": answer.verdict, "confidence": answer.confidence, "next_step": answer.next_step});
                (
                    Outcome::Answered(answer.verdict),
                    self.completion(&content.to_string()),
                )
            }
            Fate::Nonsense => (
                Outcome::Nonsense,
                self.completion("[simulated] Colourless green ideas sleep."),
            ),
            Fate::Error | Fate::Hang => failed(
                StatusCode::INTERNAL_SERVER_ERROR,
                "server_error",
                "Simulated failure.",
            ),
            Fate::Filter => failed(
                StatusCode::BAD_REQUEST,
                "content_filter",
                "Simulated content filter.",
            ),
            Fate::Overloaded => failed(
                StatusCode::SERVICE_UNAVAILABLE,
                "overloaded_error",
                "Overloaded.",
            ),
            Fate::Outage => failed(
                StatusCode::SERVICE_UNAVAILABLE,
                "server_error",
                "Simulated outage.",
            ),
            Fate::BadKey => failed(
                StatusCode::UNAUTHORIZED,
                "invalid_api_key",
                "Incorrect API key provided.",
            ),
            Fate::Throttle { limit, .. } => refused(format!("Rate limit reached for {limit}.")),
            Fate::NeverFits { limit } => refused(format!(
                "Request too large on tokens: Limit {limit}, Requested {}.",
                self.charge()
            )),
        };
        let headers = response.headers_mut();
        headers.insert(SIMULATED_HEADER, HeaderValue::from_static("true"));
        if let Fate::Throttle {
            wait: Some(wait), ..
        } = admission.fate
        {
            headers.insert("retry-after", (wait.as_secs_f64().ceil() as u64).into());
            if self.route == Route::OpenAI {
                headers.insert(
                    "retry-after-ms",
                    (wait.as_micros().div_ceil(1000) as u64).into(),
                );
            }
        }
        for (counter, allowance) in [
            ("requests", &admission.requests),
            ("tokens", &admission.tokens),
        ] {
            headers.extend(
                allowance
                    .iter()
                    .flat_map(|allowance| self.route.limit_headers(counter, allowance)),
            );
        }
        (outcome, response)
    }

    fn completion(&self, content: &str) -> Response {
        let [input, cached, output] = self.usage();
        Json(match self.route {
            Route::OpenAI | Route::Gemini => json!({
                "id": "simulated", "object": "chat.completion", "created": Utc::now().timestamp(), "model": self.model,
                "choices": [{"index": 0, "finish_reason": "stop", "message": {"role": "assistant", "content": content}}],
                "usage": {"prompt_tokens": input, "completion_tokens": output, "total_tokens": input + output},
            }),
            Route::Anthropic => json!({
                "id": "simulated", "type": "message", "role": "assistant", "model": self.model,
                "content": [{"type": "text", "text": content}], "stop_reason": "end_turn",
                "usage": {"input_tokens": input - cached, "cache_read_input_tokens": cached, "output_tokens": output},
            }),
        })
        .into_response()
    }
}

pub fn key_in(headers: &HeaderMap) -> Option<String> {
    let key = ["authorization", "x-api-key", "api-key"]
        .iter()
        .find_map(|name| headers.get(*name)?.to_str().ok())?;
    Some(key.trim_start_matches("Bearer ").into())
}

fn tokens(text: &str) -> u64 {
    text.len().div_ceil(TOKEN_LENGTH) as u64
}

impl Route {
    pub fn error(self, status: StatusCode, code: &str, message: &str) -> Response {
        let body = match self {
            Self::OpenAI | Self::Gemini => json!({"error": {"code": code, "message": message}}),
            Self::Anthropic => {
                json!({"type": "error", "error": {"type": code, "message": message}})
            }
        };
        (status, Json(body)).into_response()
    }

    fn limit_headers(
        self,
        counter: &str,
        allowance: &Allowance,
    ) -> impl Iterator<Item = (HeaderName, HeaderValue)> {
        let reset = match self {
            Self::OpenAI | Self::Gemini => format!("{}ms", allowance.reset.as_millis()),
            Self::Anthropic => {
                (Utc::now() + allowance.reset).to_rfc3339_opts(SecondsFormat::Secs, true)
            }
        };
        let parts = [
            ("limit", allowance.per_minute.to_string()),
            ("remaining", allowance.remaining.to_string()),
            ("reset", reset),
        ];
        parts.into_iter().filter_map(move |(part, value)| {
            let name = match self {
                Self::OpenAI | Self::Gemini => format!("x-ratelimit-{part}-{counter}"),
                Self::Anthropic => format!("anthropic-ratelimit-{counter}-{part}"),
            };
            Some((name.try_into().ok()?, value.try_into().ok()?))
        })
    }
}
