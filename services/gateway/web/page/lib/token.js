// The token. It is kept for as long as the tab, and sent only in the Authorization header.
const key = "muster.token";
const tabs = new BroadcastChannel(key);

export const token = {
  value: sessionStorage.getItem(key),
  refused: false,
  onChange() {},

  set(value) {
    keep(value);
    this.onChange();
  },

  // refuse forgets a token that the server turned down, unless another has been set since that request was sent.
  refuse(value) {
    if (value !== this.value) return;
    sessionStorage.removeItem(key);
    this.value = null;
    this.refused = true;
    this.onChange();
  },

  takeFromAddress() {
    const { username, password } = new URL(document.URL);
    if (location.hash.startsWith("#token=")) {
      keep(decode(location.hash.slice("#token=".length)));
      history.replaceState(null, "", "#/queues");
    } else if (username || password) {
      keep(decode(password || username));
      location.replace(location.origin + location.pathname + location.hash);
    }
  },
};

function keep(value) {
  token.refused = !/^[ -~]+$/.test(value); // a header can carry only printable ASCII
  token.value = token.refused ? null : value;
  sessionStorage.setItem(key, token.value ?? "");
}

function decode(text) {
  try {
    return decodeURIComponent(text);
  } catch {
    return text;
  }
}

// A link that is opened in a new tab gets the token from the tabs that are open. The message null asks for the token.
tabs.onmessage = ({ data }) => {
  if (data === null && token.value) tabs.postMessage(token.value);
  else if (data && !token.value && !token.refused) token.set(data);
};
if (!token.value) tabs.postMessage(null);
