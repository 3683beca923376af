"""An OpenID provider on loopback, which signs in whoever `claims` describes."""

import base64
import hashlib
import json
import secrets
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, quote_plus, urlencode, urlsplit

import jwt
from cryptography.hazmat.primitives.asymmetric import rsa

CLIENT_ID, CLIENT_SECRET = "mpr", "the+clients/secret%20of-32-characters"
KEY, OTHER_KEY = (rsa.generate_private_key(public_exponent=65537, key_size=2048) for _ in range(2))


class Provider(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.issuer = f"http://127.0.0.1:{self.server_port}/{secrets.token_hex(4)}"
        self.claims = {"sub": "1001", "preferred_username": "grace"}
        self.profile = {}
        self.signing = (KEY, "RS256")
        self.grants = {}
        self.metadata = {}
        self.client_method = "client_secret_basic"
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()

    def close(self):
        self.shutdown()
        self.server_close()

    def id_token(self, grant):
        now, (key, algorithm) = int(time.time()), self.signing
        usual = {"iss": self.issuer, "aud": CLIENT_ID, "iat": now, "exp": now + 300, "nonce": grant["nonce"]}
        return jwt.encode(usual | self.claims, key, algorithm, headers={"kid": "1"})


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        address, issuer = urlsplit(self.path), self.server.issuer
        match address.path.rpartition("/")[2]:
            case "openid-configuration":
                endpoints = {f"{name}_endpoint": f"{issuer}/{name}" for name in ("authorization", "token", "userinfo")}
                self._send(200, {"issuer": issuer, "jwks_uri": f"{issuer}/keys", **endpoints, **self.server.metadata})
            case "keys":
                public = jwt.algorithms.RSAAlgorithm.to_jwk(KEY.public_key(), as_dict=True)
                self._send(200, {"keys": [public | {"kid": "1"}]})
            case "userinfo":
                self._send(200, self.server.profile)
            case "authorization":
                code, grant = secrets.token_hex(8), dict(parse_qsl(address.query))
                self.server.grants[code] = grant
                self._send(
                    302, {}, Location=f"{grant['redirect_uri']}?{urlencode({'code': code, 'state': grant['state']})}"
                )

    def do_POST(self):
        form = dict(parse_qsl(self.rfile.read(int(self.headers["Content-Length"])).decode()))
        grant = self.server.grants.pop(form["code"], {})
        proof = base64.urlsafe_b64encode(hashlib.sha256(form["code_verifier"].encode()).digest()).decode().rstrip("=")
        basic = "Basic " + base64.b64encode(f"{CLIENT_ID}:{quote_plus(CLIENT_SECRET)}".encode()).decode()
        proven = {
            "client_secret_basic": self.headers["Authorization"] == basic,
            "client_secret_post": form.get("client_secret") == CLIENT_SECRET,
        }
        if proven[self.server.client_method] and proof == grant.get("code_challenge"):
            self._send(200, {"id_token": self.server.id_token(grant), "access_token": "access", "token_type": "Bearer"})
        else:
            self._send(400, {"error": "invalid_grant"})

    def _send(self, status, document, **headers):
        self.send_response(status)
        for name, value in {"Content-Type": "application/json", **headers}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(json.dumps(document).encode())

    def log_message(self, *args):
        pass
