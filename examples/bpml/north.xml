<order id="17"><partner>North</partner><amount>2500</amount></order>
