// A link may carry a token after its "#", which a browser sends to no server. It is only filled
// in: if it were also submitted, any site could replace the reader's session with its own.
if (location.hash.startsWith("#token=")) {
  document.getElementById("token").value = location.hash.slice("#token=".length);
  history.replaceState(null, "", location.pathname);
  document.querySelector("button").focus();
}
