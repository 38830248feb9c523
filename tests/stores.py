"""An S3-style server on loopback, for the tests and the fault campaign."""

import contextlib
import http.client
import http.server
import logging
import threading
import urllib.request
import uuid

KEY, SECRET = "made-up-key-id", "made-up-secret-key"


def settings_for(endpoint):
    """The environment of a client that talks to `endpoint` alone, and reads none of the user's own settings."""
    return {
        "AWS_ENDPOINT_URL": endpoint,
        "AWS_ACCESS_KEY_ID": KEY,
        "AWS_SECRET_ACCESS_KEY": SECRET,
        "AWS_DEFAULT_REGION": "us-east-1",
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_CONFIG_FILE": "/dev/null",
        "AWS_SHARED_CREDENTIALS_FILE": "/dev/null",
        "no_proxy": "127.0.0.1",
    }


@contextlib.contextmanager
def s3_server():
    """moto's server on a thread of this process. Gives its endpoint."""
    from moto.server import ThreadedMotoServer

    logging.getLogger("werkzeug").setLevel(logging.ERROR)
    server = ThreadedMotoServer("127.0.0.1", port=0, verbose=False)
    server.start()
    try:
        yield f"http://127.0.0.1:{server.get_host_and_port()[1]}"
    finally:
        server.stop()


def new_bucket(endpoint):
    """Its URL."""
    name = f"bucket-{uuid.uuid4().hex[:12]}"
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    direct.open(urllib.request.Request(f"{endpoint}/{name}", method="PUT"), timeout=30).close()
    return f"s3://{name}"


class Forwarder(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def forward(self):
        fault = self.server.fault(self.command, self.path)
        size = int(self.headers.get("Content-Length", 0))
        body = self.rfile.read(size // 2 if fault == "cut" else size)
        if fault == "silence":
            self.server.closing.wait()
        if isinstance(fault, int):
            return self.answer(fault, [("Content-Length", "0")], b"")
        self.close_connection = fault is not None
        if fault in (None, "lost answer"):
            with contextlib.closing(http.client.HTTPConnection(self.server.target, timeout=60)) as connection:
                connection.request(
                    self.command, self.path, body, {k: v for k, v in self.headers.items() if k != "Expect"}
                )
                response = connection.getresponse()
                content = response.read()
            if fault is None:
                self.answer(response.status, response.getheaders(), content)
        return None

    do_GET = do_HEAD = do_PUT = do_POST = do_DELETE = forward

    def answer(self, status, headers, content):
        self.send_response_only(status)
        for name, value in headers:
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(content)


class FaultyProxy(http.server.ThreadingHTTPServer):
    """It stands before a server on loopback. `fault(method, path)` says what becomes of each request.

    None passes it on. The faults are an HTTP status, "cut" within the body, "lost answer" and "silence".
    """

    def __init__(self, endpoint):
        super().__init__(("127.0.0.1", 0), Forwarder)
        self.target = endpoint.removeprefix("http://")
        self.endpoint = f"http://127.0.0.1:{self.server_port}"
        self.closing = threading.Event()
        self.mend()
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def mend(self):
        self.fault = lambda method, path: None

    def handle_error(self, request, address):
        """A client that is killed resets its connections."""

    def server_close(self):
        self.closing.set()
        self.shutdown()
        super().server_close()
