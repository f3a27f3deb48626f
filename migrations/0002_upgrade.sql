-- From the schema of 0.1.0. Like every migration it is one transaction, so it is done whole or not at all.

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
