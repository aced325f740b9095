ALTER TABLE triage.queues
    -- In order of preference.
    ADD COLUMN models text[],
    -- Whether a later model is also used while those before it are at their limits.
    ADD COLUMN spills boolean NOT NULL DEFAULT false;
UPDATE triage.queues SET models = ARRAY[model];
ALTER TABLE triage.queues ALTER models SET NOT NULL, DROP COLUMN model;

-- What a provider holds against its limit of tokens a minute.
CREATE TYPE triage.counting AS ENUM ('input_and_cap', 'input', 'uncached_input');

ALTER TABLE triage.models
    ADD COLUMN counting triage.counting NOT NULL DEFAULT 'input_and_cap',
    -- No manifest has it, so no sync can undo it.
    ADD COLUMN hold jsonb,
    ADD COLUMN held_until timestamptz NOT NULL DEFAULT '-infinity';
UPDATE triage.models SET counting = 'uncached_input' WHERE spec ->> 'api' = 'Anthropic';
UPDATE triage.models SET counting = 'input' WHERE spec ->> 'api' = 'OpenAI' AND spec ->> 'baseUrl' LIKE '%/v1beta/openai%';

ALTER TABLE triage.model_state
    ALTER passed_over TYPE float8,
    ALTER ramp SET DEFAULT 4,
    DROP COLUMN window_in_doubt,
    ADD COLUMN advertised_requests_at timestamptz,
    ADD COLUMN advertised_output bigint,
    ADD COLUMN mean_output float8,
    -- Where calls at once last met a limit, and how many times in a row it was there before.
    ADD COLUMN window_limit integer,
    ADD COLUMN window_holds integer NOT NULL DEFAULT 0,
    -- The same for calls a second, with the pace that is kept now.
    ADD COLUMN learned_rate float8,
    ADD COLUMN rate_limit float8,
    ADD COLUMN rate_holds integer NOT NULL DEFAULT 0,
    -- The stretch over which the accepted rate is being measured, and the starts in it.
    ADD COLUMN stretch_began timestamptz,
    ADD COLUMN stretch_starts integer NOT NULL DEFAULT 0,
    -- The most calls at once that were accepted since the last pause.
    ADD COLUMN accepted_load integer NOT NULL DEFAULT 0,
    -- The number of starts when a throttled call last taught something.
    ADD COLUMN starts_when_throttled bigint,
    -- For a server that queues calls: the most at once, and the start after which it was last lowered.
    ADD COLUMN queue_window float8,
    ADD COLUMN lowered_after bigint NOT NULL DEFAULT 0,
    -- Running means of latency as a share of the timeout, and of the share of calls that time out.
    ADD COLUMN strain float8 NOT NULL DEFAULT 0,
    ADD COLUMN timeout_share float8 NOT NULL DEFAULT 0,
    -- A running regression of latency on load.
    ADD COLUMN fit_calls integer NOT NULL DEFAULT 0,
    ADD COLUMN fit_load float8 NOT NULL DEFAULT 0,
    ADD COLUMN fit_latency float8 NOT NULL DEFAULT 0,
    ADD COLUMN fit_load_variance float8 NOT NULL DEFAULT 0,
    ADD COLUMN fit_latency_variance float8 NOT NULL DEFAULT 0,
    ADD COLUMN fit_covariance float8 NOT NULL DEFAULT 0,
    -- When the latest call that it answered began.
    ADD COLUMN proven_at timestamptz NOT NULL DEFAULT '-infinity',
    -- A call timed out with nothing answered meanwhile, and nothing has been since.
    ADD COLUMN silent boolean NOT NULL DEFAULT false;
UPDATE triage.model_state SET advertised_requests_at = advertised_at, window_limit = floor(learned_window);

ALTER TABLE triage.queue_state
    DROP COLUMN recent_verdicts,
    DROP COLUMN recent_since,
    DROP COLUMN recent_at,
    -- What verdicts_total was at some recent times, the oldest first.
    ADD COLUMN marks_at timestamptz[] NOT NULL DEFAULT '{}',
    ADD COLUMN marks_total bigint[] NOT NULL DEFAULT '{}',
    -- What one of its calls takes of a token limit.
    ADD COLUMN mean_tokens float8;

ALTER TABLE triage.running
    -- The model's calls in flight as it began, itself included.
    ADD COLUMN load integer NOT NULL DEFAULT 1,
    -- Of the daily cap. reserved_tokens is of the limit a minute.
    ADD COLUMN reserved_spending integer NOT NULL DEFAULT 0;
UPDATE triage.running SET reserved_spending = reserved_tokens;

-- What the call took of the limit a minute.
ALTER TABLE triage.calls ADD COLUMN charged_tokens integer;
