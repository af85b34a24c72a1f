"""Debian's nginx, as a reverse proxy in front of a node."""

import shutil
import subprocess
import tempfile
from pathlib import Path

from .ports import free_port

_CONFIGURATION = """
daemon off;
master_process off;
pid {folder}/pid;
events {{}}
http {{
  access_log off;
  client_body_temp_path {folder}; proxy_temp_path {folder}; fastcgi_temp_path {folder};
  uwsgi_temp_path {folder}; scgi_temp_path {folder};
  server {{
    {listen}
    location {path} {{
      proxy_pass {target};
      proxy_set_header Host $http_host;
      client_max_body_size 512m;
    }}
  }}
}}
"""


def _start(test, listen, path, target, host=None):
    folder = Path(tempfile.mkdtemp(dir=test.folder))
    (folder / "nginx.conf").write_text(_CONFIGURATION.format(folder=folder, listen=listen, path=path, target=target))
    program = shutil.which("nginx") or "/usr/sbin/nginx"
    server = test.start("-e", "stderr", "-c", folder / "nginx.conf", program=program, host=host)
    server.wait_until((folder / "pid").exists, "its start")


def https_proxy(test, url):
    """Serves `url` over HTTPS and under a sub-path, and returns that address."""
    subprocess.run(["openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes",
                    "-subj", "/CN=localhost", "-keyout", "proxy.key", "-out", "proxy.pem"],
                   cwd=test.folder, capture_output=True, check=True)
    port = free_port()
    listen = (f"listen 127.0.0.1:{port} ssl; ssl_certificate {test.folder}/proxy.pem;"
              f" ssl_certificate_key {test.folder}/proxy.key;")
    _start(test, listen, "/tools/covey/", f"{url}/")
    return f"https://127.0.0.1:{port}/tools/covey/"


def proxy_into(test, host, url):
    """Serves `url`, which only that host can reach, through a socket in the file system. Returns the address."""
    port = free_port()
    socket = f"unix:{test.folder}/{port}.socket"
    _start(test, f"listen {socket};", "/", f"{url}/", host)
    _start(test, f"listen 127.0.0.1:{port};", "/", f"http://{socket}:/")
    return f"http://127.0.0.1:{port}"
