// Swagger UI. A key shows more of the document, so the page is drawn afresh whenever the key changes.
// The key stays in memory: it is put in no storage, cookie or address.

function show(key) {
  const redraw = (next) => next !== key && show(next);
  const wrapActions = {
    authorize: (original) => (schemes) => {
      original(schemes);
      if (schemes.key) redraw(schemes.key.value);
    },
    logout: (original) => (names) => {
      original(names);
      if (names.includes("key")) redraw(undefined);
    },
  };
  const domNode = document.createElement("main");
  document.body.replaceChildren(domNode);
  const ui = SwaggerUIBundle({
    domNode,
    // The address is relative to the page's own, so that it holds under any prefix.
    url: new URL("openapi.json", location.href).href,
    validatorUrl: null,
    deepLinking: true,
    defaultModelExpandDepth: 3,
    plugins: [() => ({ statePlugins: { auth: { wrapActions } } })],
    requestInterceptor(request) {
      if (request.loadSpec && key) request.headers.Authorization = `Bearer ${key}`;
      return request;
    },
    onComplete: () => key && ui.preauthorizeApiKey("key", key),
  });
}

show(undefined);
