-- What a worker and triage.exchange say to each other. It travels as JSON and is read by field name.

CREATE TYPE triage.outcome AS ENUM (
    'answered',
    -- Given back with no call made.
    'released',
    'throttled', 'unavailable', 'refused', 'too_large', 'malformed', 'transient', 'timeout', 'cut_off', 'lease_lost', 'unloadable'
);

-- What to record if the triage ends now. With no verdict, that is a failure.
CREATE TYPE triage.conclusion AS (
    verdict text,
    confidence text,
    rationale text,
    next_step text,
    omitted text,
    -- The verdict is ours and not the model's, because it did not see everything.
    unread boolean,
    -- Or because a look-up gave no whole result.
    lookup boolean,
    -- The call that it rests on, with its TriageModel and the provider's name and version for that.
    lease bigint,
    model_ref text,
    model text,
    model_version text,
    prompt_version text,
    simulated boolean,
    -- Over all calls of the triage.
    input_tokens integer,
    output_tokens integer
);

-- What became of one lease.
CREATE TYPE triage.report AS (
    lease bigint,
    outcome triage.outcome,
    -- It may quote the reply, so it stays with the incident. The cause may go into status.
    error text,
    cause text,
    -- Null when no call was made.
    latency float8,
    purpose text,
    alerts bigint[],
    unread_alerts bigint[],
    instructions_hash text,
    prompt text,
    reply text,
    input_tokens integer,
    cached_tokens integer,
    cache_write_tokens integer,
    output_tokens integer,
    -- Against the limit a minute and the daily cap. Null keeps what was reserved.
    charged_tokens integer,
    spent_tokens integer,
    -- True when its verdict is to be written.
    finished boolean,
    -- Null keeps what the lease came with.
    conclusion jsonb,
    progress jsonb,
    looked_up jsonb,
    cache_key text,
    -- The rest is a Next in the Rust code, which explains it.
    state triage.wait_state,
    next_model text,
    wait float8,
    penalty float8,
    is_charged boolean,
    throttles smallint,
    turned_away boolean,
    is_telling boolean,
    is_own_fault boolean,
    is_silent boolean
);

-- What a worker holds its claims on one model to: a Terms in the Rust code, which explains it.
CREATE TYPE triage.terms AS (
    era bigint,
    is_unfit boolean,
    is_unchecked boolean,
    defers boolean,
    concurrency bigint,
    ramp bigint,
    per_second float8,
    paused_until float8,
    advertised_requests integer,
    advertised_tokens bigint,
    advertised_output bigint,
    mean_output float8,
    output_cap integer,
    lowered_after bigint,
    backlog_gap float8,
    max_input_tokens integer,
    max_output_tokens integer,
    cached_tokens integer,
    adds_cap boolean,
    at_least_cap boolean
);

CREATE TYPE triage.request AS (
    -- The digest of the routines that the worker was built with.
    routines text,
    queue text,
    -- The pod's name, a slash, and an id of the process.
    worker text,
    -- The TriageModels that it can call, in order of preference.
    models text[],
    -- The rows of the queue's look-ups, those that it can make, and its free slots for them.
    lookups text[],
    callable text[],
    lookup_want integer,
    -- Some look-up comes before an incident's first call.
    plans_first boolean,
    -- For each model, and then each look-up.
    terms triage.terms[],
    -- Free slots.
    want integer,
    -- The open batch. Null opens a new one.
    batch bigint,
    -- After a lost reply, every lease that the worker knows of.
    known bigint[],
    -- From these a claim works out how many tokens to reserve.
    overhead_tokens integer,
    history_tokens integer,
    bytes_per_token integer,
    -- To get lines for a job instead: its model, and the job unless it is to be a new one.
    job_model text,
    job_id bigint,
    job_turn integer,
    gather_seconds float8,
    poll_seconds float8,
    deadline_seconds float8,
    -- Set by the exchange itself: whether any tenant has a budget, and how many more input tokens a job may have.
    budgets boolean,
    token_room bigint
);

CREATE TYPE triage.lease AS (
    id bigint,
    -- Null for a canary.
    incident_id bigint,
    model text,
    -- Seconds until the call may start.
    delay float8,
    -- Of its evidence.
    bytes integer,
    progress jsonb,
    batch bigint,
    output_cap integer,
    prompt_queue text
);
