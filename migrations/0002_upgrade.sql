-- From the schema of 0.1.0. Like every migration it is one transaction, so it is done whole or not at all.

-- The new name also stops a server of 0.1.0 that is still running: it can confirm no token.
ALTER TABLE settings RENAME access_epoch TO rules_epoch;

-- One row: what the models are made with. Servers that have the same keep the pulse moving.
CREATE TABLE engine (
    single boolean PRIMARY KEY DEFAULT true CHECK (single),
    version integer NOT NULL,
    population bigint NOT NULL,
    pulse bigint NOT NULL DEFAULT 0
);

-- A verifier gets assertions only for the audiences that it was given.
ALTER TABLE tokens ADD audiences text[] NOT NULL DEFAULT '{}';

-- A key is published for a while before it signs.
ALTER TABLE signing_keys ADD signs_from bigint NOT NULL DEFAULT 0;

-- An entry belongs to a subject and not to a name, which another may get after an erasure.
-- Null is an entry on a token, a policy or a key, and zero one on somebody who was erased earlier.
ALTER TABLE audit ADD subject bigint;
UPDATE audit a SET subject = coalesce((
    SELECT s.id FROM names n JOIN subjects s ON s.id = n.subject
    WHERE n.name = a.target AND NOT n.is_alias AND s.created_at <= a.at), 0)
WHERE action NOT LIKE 'token.%' AND action NOT LIKE 'policy.%' AND action NOT LIKE '%key.rotate' AND action <> 'restore';

-- An erasure takes the name out of every scope. The tokens that had it are still told of that.
ALTER TABLE changes ADD also_told text[] NOT NULL DEFAULT '{}';

-- Vouches push out only their own versions.
ALTER TABLE models ADD vouched boolean NOT NULL DEFAULT false;

-- Samples that did not fit, why a vouch is held, and whether a gateway's batch was accepted as it came.
ALTER TABLE enrollments ADD dropped bigint NOT NULL DEFAULT 0, ADD held_because text NOT NULL DEFAULT '';
ALTER TABLE enrollment_parts ADD accepted boolean NOT NULL DEFAULT false;

-- Movement that was enrolled but is not in the present model: thinned away, replaced or rolled back.
CREATE TABLE enrolled_sketches (
    subject bigint PRIMARY KEY REFERENCES subjects ON DELETE CASCADE,
    sketch bytea NOT NULL
);
ALTER TABLE enrolled_sketches ALTER sketch SET STORAGE EXTERNAL;

-- The oldest page of sketches that is kept, and how far the pages are ahead of real time.
ALTER TABLE subjects
    ADD first_page bigint NOT NULL DEFAULT 0,
    ADD backlog_pages real NOT NULL DEFAULT 0,
    ADD backlog_at bigint NOT NULL DEFAULT 0,
    -- With the sum of their devices' revisions, the writes under the subject's key.
    ADD key_writes_offset bigint NOT NULL DEFAULT 0;

ALTER TABLE devices RENAME tails TO streams;
ALTER TABLE devices RENAME has_tails TO has_streams;
ALTER TABLE devices
    ADD has_matched boolean NOT NULL DEFAULT false,
    ADD gateway_locked_until bigint NOT NULL DEFAULT 0,
    -- Its gateway can no longer send for the subject. It gives no answer, and keeps its sketch and lockout.
    ADD orphaned boolean NOT NULL DEFAULT false;
UPDATE devices d SET
    has_matched = EXISTS (
        SELECT FROM subjects s JOIN changes c ON c.subject = s.name COLLATE "default"
        WHERE s.id = d.subject AND c.device = d.gateway || '/' || d.name AND c.decision = 'accept'),
    orphaned = gateway <> '' AND NOT EXISTS (
        SELECT FROM tokens t, subjects s
        WHERE t.name = d.gateway COLLATE "C" AND s.id = d.subject AND (t.all_subjects OR s.name = ANY (t.subjects)));

-- A working day: holds, today's template, and rejects that stand until they are answered.
ALTER TABLE tokens ADD present boolean NOT NULL DEFAULT false;
ALTER TABLE policies ADD hold_seconds double precision NOT NULL DEFAULT 0;
-- A policy that an operator has edited must not begin to accept on a ground that they never chose.
UPDATE policies SET hold_seconds = 43200
WHERE (name::text, false_accept_rate, max_age_seconds, least_seconds, positions) IN (('default', 0.01, 120, 4, 0), ('lenient', 0.3, 600, 4, 0))
    AND NOT EXISTS (SELECT FROM audit WHERE target = name AND action = 'policy.set');
ALTER TABLE changes ADD since bigint, ADD rejected_at bigint, ADD is_takeover boolean NOT NULL DEFAULT false;
ALTER TABLE devices
    -- When it was last surely with the subject, and when a mismatch was last counted that still stands.
    ADD confirmed_at bigint,
    ADD rejected_at bigint,
    -- The token that last said that a login was made with it.
    ADD vouched_by text NOT NULL DEFAULT '',
    ADD presence bytea,
    -- The patterns of its last walk and of today's template, and until when each is kept.
    ADD has_patterns boolean NOT NULL DEFAULT false,
    ADD last_walk bytea,
    ADD last_walk_until bigint,
    ADD today bytea,
    ADD today_until bigint;
ALTER TABLE devices
    ALTER presence SET STORAGE MAIN,
    ALTER last_walk SET STORAGE EXTERNAL,
    ALTER today SET STORAGE EXTERNAL;
CREATE INDEX ON devices (subject) WHERE has_patterns;
UPDATE devices SET rejected_at = heard_at WHERE failures > 0 AND gateway <> '';

-- By these, a copy of a version's signal is found. A model of 0.1.0 gets them when it is rebuilt.
ALTER TABLE models ADD fingerprints bigint[] NOT NULL DEFAULT '{}';
CREATE INDEX ON models USING gin (fingerprints) WITH (fastupdate = off);
