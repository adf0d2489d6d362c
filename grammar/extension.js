// Starts `kora lsp` for VS Code.
const { workspace } = require("vscode");
const { LanguageClient } = require("vscode-languageclient/node");

let client;

exports.activate = () => {
  const command = workspace.getConfiguration("kora").get("path");
  client = new LanguageClient("kora", "Kora", { command, args: ["lsp"] }, { documentSelector: ["kora"] });
  return client.start();
};

exports.deactivate = () => client?.stop();
