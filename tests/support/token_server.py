"""An OAuth server that grants client credentials, and publishes the key that its tokens are signed with."""

import base64
import json
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs

from joserfc import jwt
from joserfc.jwk import KeySet, RSAKey

SECRET = "s3cret: +1"


class TokenServer(ThreadingHTTPServer):
    def __init__(self, lifetime):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url, self.lifetime = f"http://127.0.0.1:{self.server_port}", lifetime
        self.key = RSAKey.generate_key(2048, {"kid": "only", "use": "sig", "alg": "RS256"})
        self.issued = []
        self.failure = None  # the status that every request gets
        self.subject = lambda: "bayesd"
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def sasl(self, **changes):
        login = {"client_id": "bayesd", "client_secret": SECRET, "scope": "kafka"}
        return {"mechanism": "OAUTHBEARER", "token_url": f"{self.url}/token"} | login | changes


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.answer(200, KeySet([self.server.key]).as_dict(private=False))

    def do_POST(self):
        server, form = self.server, parse_qs(self.rfile.read(int(self.headers["Content-Length"])).decode())
        login = base64.b64decode(self.headers["Authorization"].removeprefix("Basic "))
        if server.failure:
            return self.answer(server.failure, {})
        if login != b"bayesd:s3cret%3A+%2B1" or form["grant_type"] != ["client_credentials"]:
            return self.answer(401, {"error": "invalid_client"})
        now = int(time.time())
        claims = {
            "sub": server.subject(),
            "iss": "tests",
            "aud": form["scope"][0],
            "iat": now,
            "exp": now + server.lifetime + 1,
        }
        server.issued.append(jwt.encode({"alg": "RS256", "kid": "only"}, claims, server.key))
        return self.answer(200, {"access_token": server.issued[-1], "expires_in": server.lifetime})

    def answer(self, status, body):
        self.send_response(status)
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())

    def log_message(self, *_):
        pass
