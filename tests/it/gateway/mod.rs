//! The HTTP API, the feed, webhooks, retention and export.

mod access;
mod crash;
mod export;
mod feed;
mod harness;
mod intake;
mod listing;
mod receiver;
mod retention;
mod review;
mod valves;
mod webhooks;
