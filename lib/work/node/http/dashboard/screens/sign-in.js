import { get, setToken, token } from "../api.js";
import { perform } from "../changes.js";
import { clusterFeeds } from "../cluster.js";
import { h, redraw } from "../dom.js";
import { field } from "../widgets.js";

let refusal = "";

function signIn(event) {
  event.preventDefault();
  const secret = event.target.elements.token.value.trim();
  refusal = "";
  perform("Sign in", async () => {
    await get("caller", {}, { secret });
    setToken(secret);
    await Promise.all(clusterFeeds.map((feed) => feed.refresh()));
  }, (text) => {
    refusal = text;
    redraw();
    return true;
  });
}

export const signInScreen = {
  title: "Sign in",
  view: () => h("form", { id: "sign-in", class: "panel", onsubmit: signIn },
    h("h1", {}, "This node needs a token"),
    field("Token", h("input", {
      name: "token", type: "password", autocomplete: "current-password", required: true, pattern: "\\s*[!-~]+\\s*",
      autofocus: true,
    }), "It is kept in this tab only."),
    h("p", { class: "fault", role: "alert" }, refusal || (token() && "The node no longer takes your token.")),
    h("button", { class: "primary" }, "Sign in")),
};
