// The form that asks for a token.
import { h } from "../lib/dom.js";
import { token } from "../lib/token.js";

export function signIn() {
  const onsubmit = (event) => {
    event.preventDefault();
    token.set(event.target.querySelector("input").value.trim());
  };
  // The input has no name, so that the token can never be sent as part of an address.
  return h("form", { key: "sign in", class: "card sign-in", onsubmit },
    h("h1", null, "Sign in"),
    token.refused && h("p", { class: "problem", role: "alert" }, "That token was refused. It may belong to another installation."),
    h("p", null, "Open the link that ", h("code", null, "muster dev"), " prints, or enter the gateway's ",
      h("code", null, "MUSTER_HTTP_READ_TOKEN"), ". It is kept until this tab closes."),
    h("label", null, h("span", null, "Token"), h("input", { id: "token", type: "password", required: true, autocomplete: "off" })),
    h("button", { class: "primary" }, "Sign in"));
}
