"""Certificates, and small HTTP servers on loopback."""

import json
import ssl
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import trustme
from cryptography.hazmat.primitives import serialization


class Certificates:
    """PEM files. `server` and `client` hold a key and its chain; `stranger` signed neither."""

    def __init__(self, folder):
        authority = trustme.CA()
        self.ca, self.stranger = folder / "ca.pem", folder / "stranger.pem"
        authority.cert_pem.write_to_path(self.ca)
        trustme.CA().cert_pem.write_to_path(self.stranger)
        self.server, self.client = folder / "server.pem", folder / "client.pem"
        for path, name in ((self.server, "127.0.0.1"), (self.client, "client.test")):
            leaf = authority.issue_cert(name, common_name=name)
            # Java reads only PKCS #8.
            key = serialization.load_pem_private_key(leaf.private_key_pem.bytes(), None)
            pem = key.private_bytes(
                serialization.Encoding.PEM,
                serialization.PrivateFormat.PKCS8,
                serialization.NoEncryption(),
            )
            path.write_bytes(pem + leaf.cert_chain_pems[0].bytes())

    def server_context(self, asks_for_certificate=False):
        context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH, cafile=self.ca)
        context.load_cert_chain(self.server)
        context.verify_mode = ssl.CERT_REQUIRED if asks_for_certificate else ssl.CERT_NONE
        return context


@contextmanager
def http_server(answer, tls=None):
    """Yields its URL. `answer` turns a request and its body into a status and JSON, or None."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            if reply := answer(self, body):
                status, content = reply[0], json.dumps(reply[1]).encode()
                self.send_response(status)
                self.send_header("Content-Length", len(content))
                self.send_header("Content-Type", "application/json")
                self.end_headers()
                self.wfile.write(content)

        def do_POST(self):
            self.do_GET()

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
        try:
            yield f"{'https' if tls else 'http'}://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()
