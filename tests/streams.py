"""Network cameras on loopback: GStreamer's RTSP server, and an MJPEG server."""

import base64
import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import cv2
import pytest

USER, PASSWORD = "admin", "p@ss#w/rd"


@contextmanager
def mjpeg_server(next_frame, with_lengths=True):
    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            if self.headers["Authorization"] != "Basic " + base64.b64encode(f"{USER}:{PASSWORD}".encode()).decode():
                self.send_response(401)
                self.send_header("WWW-Authenticate", 'Basic realm="camera"')
                self.end_headers()
                return
            self.send_response(200)
            self.send_header("Content-Type", "multipart/x-mixed-replace; boundary=frame")
            self.end_headers()
            with suppress(OSError):
                while is_open:
                    jpeg = cv2.imencode(".jpg", next_frame())[1].tobytes()
                    length = f"Content-Length: {len(jpeg)}\r\n".encode() * with_lengths
                    self.wfile.write(b"--frame\r\nContent-Type: image/jpeg\r\n" + length + b"\r\n" + jpeg + b"\r\n")

        def log_message(self, *_):
            pass

    is_open = True
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://{USER}:{PASSWORD}@127.0.0.1:{server.server_port}/video"
        is_open = False
        server.shutdown()


@contextmanager
def rtsp_server(next_frame):
    """H.264, 640x512."""
    gi = pytest.importorskip("gi")
    try:
        gi.require_versions({"Gst": "1.0", "GstRtspServer": "1.0"})
    except ValueError:
        pytest.skip("needs gir1.2-gst-rtsp-server-1.0; .ci/run installs it")
    from gi.repository import GLib, Gst, GstRtspServer

    def feed(source, _):
        source.emit("push-buffer", Gst.Buffer.new_wrapped(next_frame().tobytes()))

    Gst.init(None)
    factory, auth = GstRtspServer.RTSPMediaFactory(), GstRtspServer.RTSPAuth()
    factory.set_launch(
        "appsrc name=frames is-live=true do-timestamp=true format=time"
        " caps=video/x-raw,format=BGR,width=640,height=512,framerate=30/1 ! videoconvert ! video/x-raw,format=I420"
        " ! x264enc tune=zerolatency speed-preset=ultrafast bitrate=8000 key-int-max=15 threads=1"
        " ! rtph264pay name=pay0 pt=96"
    )
    factory.connect(
        "media-configure", lambda _, media: media.get_element().get_by_name("frames").connect("need-data", feed)
    )
    permissions, token = GstRtspServer.RTSPPermissions(), GstRtspServer.RTSPToken()
    for permission in ("media.factory.access", "media.factory.construct"):
        permissions.add_permission_for_role("viewer", permission, True)
    factory.set_permissions(permissions)
    token.set_string("media.factory.role", "viewer")
    auth.add_basic(GstRtspServer.RTSPAuth.make_basic(USER, PASSWORD), token)
    server = GstRtspServer.RTSPServer(address="127.0.0.1", service="0")
    server.set_auth(auth)
    server.get_mount_points().add_factory("/video", factory)
    loop = GLib.MainLoop(GLib.MainContext())
    server.attach(loop.get_context())
    threading.Thread(target=loop.run, daemon=True).start()
    yield f"rtsp://{USER}:{PASSWORD}@127.0.0.1:{server.get_bound_port()}/video"
    loop.quit()
