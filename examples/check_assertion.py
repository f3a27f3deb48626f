"""Checks a signed assertion with PyJWT, and prints the subject whom it accepts.

Usage: check_assertion.py STRIDEGATE_HTTP_URL AUDIENCE NONCE ASSERTION
"""

import sys

import jwt


def main() -> None:
    url, audience, nonce, assertion = sys.argv[1:]
    keys = jwt.PyJWKClient(f"{url}/.well-known/jwks.json")
    claims = jwt.decode(
        assertion,
        keys.get_signing_key(jwt.get_unverified_header(assertion)["kid"]).key,
        algorithms=["ES256"],
        audience=audience,
        issuer="stridegate",
        leeway=5,
    )
    if claims["nonce"] != nonce:
        sys.exit("the assertion was made for another request")
    print(claims["sub"])


if __name__ == "__main__":
    main()
